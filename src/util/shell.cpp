#include "util/shell.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "util/text.h"

namespace offramp {

std::string shell_quoted(std::string_view text) { return "'" + replace_all(text, "'", "'\\''") + "'"; }

std::string shell_line(const std::vector<std::string>& words) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("%+,-./:=@_").contains(std::string(1, c));
  };
  std::vector<std::string> shown;
  shown.reserve(words.size());
  for (const std::string& word : words) {
    shown.push_back(!word.empty() && std::ranges::all_of(word, is_plain) ? word : shell_quoted(word));
  }
  return join(shown, " ");
}

std::string from_environment(std::string_view name) {
  const char* value = std::getenv(std::string(name).c_str());
  return value == nullptr ? "" : value;
}

void extend_variable(const char* name, const std::string& entry, bool in_front) {
  const std::string old = from_environment(name);
  setenv(name, (old.empty() ? entry : in_front ? entry + ":" + old : old + ":" + entry).c_str(), 1);
}

std::filesystem::path find_program(std::string_view name) {
  const std::string path = name.contains("/") ? "" : from_environment("PATH");
  for (const std::string_view folder : split(path, ':')) {
    std::filesystem::path file = std::filesystem::path(folder) / name;
    if (access(file.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(file)) return file;
  }
  return {};
}

std::optional<std::string> command_output(const std::string& command) {
  FILE* pipe = popen(command.c_str(), "re");
  if (pipe == nullptr) return std::nullopt;
  std::string output;
  for (int byte = getc_unlocked(pipe); byte != EOF; byte = getc_unlocked(pipe)) output += static_cast<char>(byte);
  return pclose(pipe) == 0 ? std::optional(output) : std::nullopt;
}

}  // namespace offramp
