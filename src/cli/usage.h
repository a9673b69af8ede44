// Help, and what a user is told after a wrong command line.
#pragma once

#include "cli/command.h"

namespace offramp {

// Those that help lists.
std::vector<const CLI::App*> listed_commands(const CLI::App& app);
std::vector<const CLI::Option*> listed_options(const CLI::App& app);
// Its spellings, with their dashes.
std::vector<std::string> flag_names(const CLI::Option& option);
// The values that the option takes; none if it takes any.
std::vector<std::string> option_choices(const CLI::Option& option);

// Call it before commands are added, as they inherit the layout.
void lay_out_help(CLI::App& app);

// One line that names the mistake and, where it can, what was meant.
std::string describe_mistake(const CLI::App& app, const CLI::ParseError& error);

}  // namespace offramp
