// Ends a rehearsal whose ranks wait for each other, or for a rank that will never come.
#pragma once

#include <chrono>
#include <filesystem>
#include <vector>

#include "wrap/events.h"

namespace offramp {

class StallWatch {
 public:
  explicit StallWatch(std::filesystem::path session) : session_(std::move(session)) {}

  // Call it often while the command runs.
  void look();
  // A `stall` event for each wait that was ended.
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

 private:
  using Clock = std::chrono::steady_clock;

  std::filesystem::path session_;
  std::vector<Event> events_;
  // Since when nothing has moved, and the counts at that time.
  Clock::time_point since_ = Clock::now();
  int64_t waits_ = 0, cpu_ticks_ = 0;
};

}  // namespace offramp
