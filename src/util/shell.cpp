#include "util/shell.h"

#include <cstdio>

#include "util/text.h"

namespace offramp {

std::string shell_quoted(std::string_view text) { return "'" + replace_all(text, "'", "'\\''") + "'"; }

std::optional<std::string> command_output(const std::string& command) {
  FILE* pipe = popen(command.c_str(), "re");
  if (pipe == nullptr) return std::nullopt;
  std::string output;
  for (int byte = getc_unlocked(pipe); byte != EOF; byte = getc_unlocked(pipe)) output += static_cast<char>(byte);
  return pclose(pipe) == 0 ? std::optional(output) : std::nullopt;
}

}  // namespace offramp
