// How a command joins the program.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>

#include "targets/target.h"

namespace offramp {

// Runs the command once its flags are parsed, and returns the exit status.
using Action = std::function<int()>;

// Define one at namespace scope in the command's file.
struct Command {
  Command(const char* name, const char* summary, Action (*add_flags)(CLI::App&));
};

// --to, --chip, --torch and --mode.
void add_target_flags(CLI::App& app, TargetChoice& choice);

}  // namespace offramp
