#include "wrap/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "util/error.h"

namespace offramp {
namespace {

pid_t start_command(const std::vector<std::string>& command, const sigset_t& mask) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  int failure[2];
  const pid_t child = pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &mask, nullptr);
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
  throw Error(fmt::format("cannot run {}: {}", command.front(), std::strerror(code)));
}

}  // namespace

int run_command(const std::vector<std::string>& command, const std::function<void()>& meanwhile) {
  // The first call's mask is the caller's own. The signals stay blocked afterwards, so that a second Ctrl-C cannot
  // cut the cleaning up short.
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&watched, signal);
  static const sigset_t original = [&] {
    sigset_t mask;
    sigprocmask(SIG_BLOCK, &watched, &mask);
    return mask;
  }();
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = start_command(command, original);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    constexpr timespec kPause = {0, 500'000'000};
    siginfo_t sender;
    const int signal = sigtimedwait(&watched, &sender, &kPause);
    if (signal > 0 && signal != SIGCHLD && sender.si_code <= SI_USER) kill(child, signal);
    if (signal < 0 && meanwhile) meanwhile();
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace offramp
