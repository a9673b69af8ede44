// Asks another program a question.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

// `text` as one word of a shell command.
std::string shell_quoted(std::string_view text);

// The words as a command that a person can paste, quoted only where a shell needs it.
std::string shell_line(const std::vector<std::string>& words);

// An environment variable; empty if it is not set.
std::string from_environment(std::string_view name);

// Adds an entry to a variable that lists them between colons, as PATH does.
void extend_variable(const char* name, const std::string& entry, bool in_front);

// The file that a shell would run for this name; empty if there is none.
std::filesystem::path find_program(std::string_view name);

// What a shell command prints, or nothing if it fails.
std::optional<std::string> command_output(const std::string& command);

}  // namespace offramp
