// Runs another program.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace offramp {

// Runs the command with this process's stdin, stdout and stderr, and returns its status as a shell gives it.
// A signal that another process sends here is passed on; the terminal's reach the command by themselves.
// `meanwhile` is called about twice a second. Throws Error if the command cannot be started.
int run_command(const std::vector<std::string>& command, const std::function<void()>& meanwhile = {});

}  // namespace offramp
