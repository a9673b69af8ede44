// Asks another program a question.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace offramp {

// `text` as one word of a shell command.
std::string shell_quoted(std::string_view text);

// What a shell command prints, or nothing if it fails.
std::optional<std::string> command_output(const std::string& command);

}  // namespace offramp
