#include "wrap/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <format>
#include <fstream>
#include <map>
#include <utility>

#include "util/error.h"
#include "util/printable.h"
#include "util/text.h"
#include "wrap/process.h"

namespace offramp {
namespace {

// Orphans come to a subreaper, so this finds those that left their parent or their session too.
std::vector<pid_t> descendants() {
  std::map<pid_t, std::vector<pid_t>> children;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
    const auto process = whole_number(entry.path().filename().native());
    std::string stat;
    if (!process || !std::getline(std::ifstream(entry.path() / "stat"), stat, '\0')) continue;
    const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    if (fields.size() > 2) children[whole_number(fields[2]).value_or(0)].push_back(*process);
  }
  std::vector<pid_t> found = std::move(children[getpid()]);
  for (size_t i = 0; i < found.size(); ++i) {
    const std::vector<pid_t> more = std::move(children[found[i]]);
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

// Gives up on a process that is stuck in a driver, which no signal ends.
void kill_descendants() {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (std::chrono::steady_clock::now() < limit) {
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    if (ended < 0) return;
    for (const pid_t process : descendants()) kill(process, SIGKILL);
    usleep(5000);
  }
}

bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

int Supervisor::run(std::chrono::milliseconds grace, const std::function<int(Supervisor&)>& job) {
  watch_signals();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Supervisor supervisor(grace, getpid(), getpgrp());
  const pid_t second = fork();
  if (second < 0) throw Error(std::format("cannot start a process: {}", std::strerror(errno)));
  if (second > 0) {
    const int status = wait_for(second, [&](int signal, bool from_terminal) {
      sigqueue(second, signal, {.sival_int = static_cast<int>(from_terminal)});
    });
    kill_descendants();
    return status;
  }

  // It writes to the terminal from outside the foreground group, and perhaps to a pipe that has closed.
  sigset_t of_writing;
  sigemptyset(&of_writing);
  for (const int signal : {SIGTTOU, SIGPIPE, SIGXFSZ}) sigaddset(&of_writing, signal);
  sigprocmask(SIG_BLOCK, &of_writing, nullptr);
  setpgid(0, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  int status = 2;
  try {
    if (getppid() == supervisor.caller_) status = job(supervisor);
  } catch (const std::exception& error) {
    kill_descendants();
    std::fputs(std::format("offramp: {}\n", printable(error.what())).c_str(), stderr);
  }
  _exit(status);
}

// The commands join the caller's group, so that the terminal's input, Ctrl-C and Ctrl-Z reach them.
void Supervisor::start(const std::vector<std::string>& command, const std::function<void()>& prepare) {
  commands_.push_back(start_command(command, [&] {
    setpgid(0, group_);
    if (prepare) prepare();
  }));
}

void Supervisor::note_end(int process, int status) {
  const auto command = std::ranges::find(commands_, process);
  if (command == commands_.end()) return;
  *command = 0;
  if (kill_at_) return;
  if (status != 0) {
    ending_ = {shell_status(status), command - commands_.begin(), WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    ask_to_stop(SIGTERM, false);
  } else if (std::ranges::all_of(commands_, [](int id) { return id == 0; })) {
    // A helper such as `tee` may still be finishing.
    ask_at_ = Clock::now() + std::chrono::seconds(1);
  }
}

bool Supervisor::reap(int first) {
  int status = 0;
  if (first > 0 && waitpid(first, &status, WNOHANG) > 0) note_end(first, status);
  pid_t ended = 0;
  while ((ended = waitpid(-1, &status, WNOHANG)) > 0) note_end(ended, status);
  return ended == 0;
}

void Supervisor::ask_to_stop(int signal, bool group_has_it) {
  kill_at_ = Clock::now() + grace_;
  for (const pid_t process : descendants()) {
    if (!group_has_it || getpgid(process) != group_) kill(process, signal);
  }
}

void Supervisor::take(int signal, bool from_terminal) {
  if (signal == SIGUSR1 || signal == SIGUSR2) {
    for (const int command : commands_) {
      if (command != 0) kill(command, signal);
    }
    return;
  }
  if (signal == SIGHUP && is_ignored(signal)) return;
  // Ctrl-C may end a command before it is passed on to here, but that command did not fail.
  if (ending_.status == 0 || ending_.signal == signal) ending_ = {.status = 128 + signal, .signal = signal};
  if (!kill_at_) ask_to_stop(signal, from_terminal);
}

Supervisor::Ending Supervisor::wait(const std::function<void(size_t)>& on_failure) {
  bool told = false;
  for (int ended = 0;;) {
    const bool any_left = reap(ended);
    if (ending_.failed && on_failure && !std::exchange(told, true)) on_failure(*ending_.failed);
    if (!any_left) break;
    if (!kill_at_ && ask_at_ && Clock::now() >= *ask_at_) ask_to_stop(SIGTERM, false);
    if (kill_at_ && Clock::now() >= *kill_at_) {
      kill_descendants();
      break;
    }
    const timespec pause = {kill_at_ || ask_at_ ? 0 : 3600, 50'000'000};
    siginfo_t sender{};
    const int signal = sigtimedwait(&watch_signals(), &sender, &pause);
    ended = signal == SIGCHLD ? sender.si_pid : 0;
    if (signal > 0 && signal != SIGCHLD) take(signal, sender.si_code == SI_QUEUE && sender.si_value.sival_int != 0);
  }
  // With the caller gone, nobody may ever read what is left to write.
  if (getppid() != caller_) alarm(1);
  return ending_;
}

}  // namespace offramp
