// Hyperparameters from command lines, launch scripts and configs. The results may still hold secrets.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "pack/entry.h"

namespace offramp {

struct LaunchFacts {
  Facts hyperparameters;
  Facts variables;  // that a script sets
};

// `--lr 0.1`, `--lr=0.1` and `lr=0.1` all give command.lr.
void add_command_line(const std::vector<std::string>& words, Facts& hyperparameters);

// A shell script, YAML, JSON or TOML file that the user named. Throws Error.
void add_launch_file(const std::filesystem::path& path, LaunchFacts& facts);

// A file that the run read, perhaps named by `flag`. It is left out if it does not parse, or looks like data.
void add_found_config(const std::filesystem::path& path, std::string_view flag, std::string_view text, Facts& facts);

}  // namespace offramp
