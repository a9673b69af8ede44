#include <algorithm>

#include "project/outline.h"
#include "util/text.h"

namespace offramp {
namespace {

void outline_instruction(std::string_view instruction, Outline& outline) {
  const std::vector<std::string_view> words = words_in(instruction);
  if (words.size() < 2) return;
  const std::string name = lower(words.front());
  const auto first = std::find_if(words.begin() + 1, words.end() - 1, [](auto w) { return !w.starts_with("--"); });
  const std::string_view arguments = instruction.substr(first->data() - instruction.data());
  if (name == "from") {
    outline.settings.push_back({"from", *first});
  } else if (name == "arg" && first->contains("=") && lower(split(*first, '=').front()).contains("image")) {
    outline.settings.push_back({"from", unquoted(first->substr(first->find('=') + 1))});
  } else if (name == "env") {
    outline_assignments(arguments, outline);
  } else if (one_of(name, {"run", "cmd", "entrypoint"}) && !arguments.starts_with('[')) {
    outline_shell(arguments, outline);
  } else if (one_of(name, {"run", "cmd", "entrypoint"})) {
    Outline::Command command;
    const std::vector<std::string_view> parts = split(arguments, '"');
    for (size_t i = 1; i < parts.size(); i += 2) command.words.push_back(parts[i]);
    outline_command(std::move(command), outline);
  }
}

}  // namespace

void outline_dockerfile(std::string_view text, Outline& outline) {
  outline.editable = false;
  for (const std::string_view line : continued_lines(text)) outline_instruction(line, outline);
}

}  // namespace offramp
