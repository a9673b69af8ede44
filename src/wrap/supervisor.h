// Runs several commands as one job: when one fails or the job is ended, none of them outlives it, nor any descendant.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace offramp {

class Supervisor {
 public:
  struct Ending {
    int status = 0;                // as a shell gives it
    std::optional<size_t> failed;  // the command that failed first, unless the job was ended from outside
    int signal = 0;                // what killed that command, or ended the job
  };

  // Calls `job` in a second process and returns its result. That process is outside the caller's process group, so
  // it is there to clean up however the caller dies. `grace` is the time between asking a process to stop and killing
  // it.
  static int run(std::chrono::milliseconds grace, const std::function<int(Supervisor&)>& job);

  // `prepare` runs in the child. Throws Error.
  void start(const std::vector<std::string>& command, const std::function<void()>& prepare = {});

  // Returns when no descendant is left. `on_failure` is called at once for the first command that fails.
  Ending wait(const std::function<void(size_t)>& on_failure = {});

 private:
  using Clock = std::chrono::steady_clock;

  Supervisor(std::chrono::milliseconds grace, int caller, int group) : grace_(grace), caller_(caller), group_(group) {}
  // Whether any child is left.
  bool reap(int first);
  void note_end(int process, int status);
  void take(int signal, bool from_terminal);
  void ask_to_stop(int signal, bool group_has_it);

  std::chrono::milliseconds grace_;
  int caller_, group_;
  std::vector<int> commands_;  // 0 for one that has ended
  Ending ending_;
  std::optional<Clock::time_point> ask_at_, kill_at_;
};

}  // namespace offramp
