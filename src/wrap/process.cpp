#include "wrap/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <format>

#include "util/error.h"

namespace offramp {
namespace {

// The mask that this process was started with, which its commands get back.
sigset_t original_mask;

}  // namespace

const sigset_t& watch_signals() {
  static const sigset_t watched = [] {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&signals, signal);
    sigprocmask(SIG_BLOCK, &signals, &original_mask);
    std::signal(SIGCHLD, SIG_DFL);
    return signals;
  }();
  return watched;
}

pid_t start_command(const std::vector<std::string>& command, const std::function<void()>& prepare) {
  watch_signals();
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  int failure[2];
  const pid_t child = pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (prepare) prepare();
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    execvp(arguments.front(), arguments.data());
    const int code = errno;
    _exit(write(failure[1], &code, sizeof code) > 0 ? 0 : 1);
  }
  int code = errno;
  if (child > 0) {
    close(failure[1]);
    const bool started = read(failure[0], &code, sizeof code) == 0;
    close(failure[0]);
    if (started) return child;
    waitpid(child, nullptr, 0);
  }
  throw Error(std::format("cannot run {}: {}", command.front(), std::strerror(code)));
}

int shell_status(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

int wait_for(pid_t child, const std::function<void(int, bool)>& on_signal, const std::function<void()>& meanwhile) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    constexpr timespec kPause = {0, 500'000'000};
    siginfo_t sender;
    const int signal = sigtimedwait(&watch_signals(), &sender, &kPause);
    if (signal > 0 && signal != SIGCHLD) on_signal(signal, sender.si_code > SI_USER);
    if (signal < 0 && meanwhile) meanwhile();
  }
  return shell_status(status);
}

int run_command(const std::vector<std::string>& command, const std::function<void()>& meanwhile) {
  const pid_t child = start_command(command);
  const auto pass_on = [&](int signal, bool from_terminal) {
    if (!from_terminal) kill(child, signal);
  };
  return wait_for(child, pass_on, meanwhile);
}

}  // namespace offramp
