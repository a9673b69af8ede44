// Runs another program.
#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <vector>

namespace offramp {

// Blocks the signals that a wrapper handles, and returns them. They stay blocked, so that a second Ctrl-C cannot cut
// the cleaning up short.
const sigset_t& watch_signals();

// Starts a command that dies with this process. `prepare` runs in the child. Throws Error if it cannot be started.
pid_t start_command(const std::vector<std::string>& command, const std::function<void()>& prepare = {});

// A status from waitpid, as a shell gives it.
int shell_status(int status);

// The child's shell status. Until it ends, `on_signal` gets each watched signal, and whether the terminal sent it.
int wait_for(pid_t child, const std::function<void(int, bool)>& on_signal, const std::function<void()>& meanwhile = {});

// Runs the command with this process's stdin, stdout and stderr, and returns its status as a shell gives it.
// A signal that another process sends here is passed on; the terminal's reach the command by themselves.
// `meanwhile` is called about twice a second. Throws Error if the command cannot be started.
int run_command(const std::vector<std::string>& command, const std::function<void()>& meanwhile = {});

}  // namespace offramp
