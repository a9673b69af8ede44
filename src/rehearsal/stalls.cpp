#include "rehearsal/stalls.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <format>
#include <fstream>
#include <set>

#include "util/text.h"

namespace offramp {
namespace {

// When every rank has arrived and all of them wait, nothing can change. A rank that is missing may yet be started.
constexpr std::chrono::seconds kDeadlockPatience(3), kArrivalPatience(10);

int64_t cpu_ticks_of(int process) {
  std::string line;
  std::getline(std::ifstream(std::format("/proc/{}/stat", process)), line);
  const auto fields = split(std::string_view(line).substr(line.rfind(')') + 1), ' ');
  return fields.size() < 14 ? 0 : std::stoll(std::string(fields[12])) + std::stoll(std::string(fields[13]));
}

struct Standstill {
  std::vector<std::pair<int, Event>> waits;  // with the id of the process; the detail is its rank
  std::set<std::string> arrived, on_the_way;
  size_t world_size = 0;
  int64_t wait_count = 0, cpu_ticks = 0;
  bool some_rank_works = false;

  void add(const ProcessLog& process) {
    const Event* rank = process.find("rank");
    if (rank != nullptr) {
      arrived.insert(rank->subject);
      world_size = std::max(world_size, leading_number<size_t>(rank->detail));
    }
    if (process.live_pid == 0) return;
    if (const Event* start = process.find("process"); rank == nullptr && start != nullptr && !start->subject.empty()) {
      on_the_way.insert(start->subject);
    }
    cpu_ticks += cpu_ticks_of(process.live_pid);
    const size_t before = waits.size();
    for (const Event& event : process.events) {
      if (event.kind == "waits") wait_count += event.count;
      if (event.kind != "wait" || event.count <= 0 || waits.size() > before) continue;
      waits.emplace_back(process.live_pid, event).second.detail =
          rank != nullptr ? "rank " + rank->subject : "a process";
    }
    some_rank_works |= rank != nullptr && waits.size() == before;
  }
};

}  // namespace

void StallWatch::look() {
  if (!std::filesystem::exists(session_ / "offramp-waited")) return;
  Standstill now;
  for (const ProcessLog& process : read_events(session_)) now.add(process);
  const auto still_for = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - since_);
  const bool busy = now.cpu_ticks - cpu_ticks_ > (still_for.count() + 1) * sysconf(_SC_CLK_TCK) / 10;
  const bool all_arrived = now.world_size > 0 && now.arrived.size() >= now.world_size;
  const bool one_may_come =
      now.world_size > now.arrived.size() &&
      !std::includes(now.arrived.begin(), now.arrived.end(), now.on_the_way.begin(), now.on_the_way.end());
  if (now.waits.empty() || now.some_rank_works || one_may_come || now.wait_count != waits_ || busy) {
    since_ = Clock::now();
    waits_ = now.wait_count;
    cpu_ticks_ = now.cpu_ticks;
    return;
  }
  if (still_for < (all_arrived ? kDeadlockPatience : kArrivalPatience)) return;
  for (auto& [process, wait] : now.waits) {
    wait.kind = "stall";
    wait.detail = std::format("{} waits for {}, and ", wait.detail, wait.subject);
    wait.detail += all_arrived          ? "every other rank waits too or has ended"
                   : now.world_size > 0 ? std::format("only {} of {} ranks came", now.arrived.size(), now.world_size)
                                        : "nothing else is running";
    events_.push_back(wait);
    kill(process, SIGKILL);
  }
  since_ = Clock::now();
}

}  // namespace offramp
