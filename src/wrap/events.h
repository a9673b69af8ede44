// The raw events that python/offramp/hooks/session.py leaves: for each process, a log and a file of counts.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

struct Event {
  std::string kind, subject, detail;
  std::string path;  // of the user's file, absolute; empty if none of the user's code was running
  int line = 0;
  std::string library;  // "torch/nn/functional.py:12", if it arose there
  int64_t first_tick = 0;
  int64_t count = 1;
  int64_t ticks = 1;  // in how many ticks it happened
};

struct ProcessLog {
  int live_pid = 0;  // 0 once the process has ended
  std::vector<Event> events;

  // The first event of this kind, or null.
  [[nodiscard]] const Event* find(std::string_view kind) const;
};

// Oldest process first. It can be called while they run.
std::vector<ProcessLog> read_events(const std::filesystem::path& session);

// The ids of the processes that are still running.
std::vector<int> live_processes(const std::filesystem::path& session);

}  // namespace offramp
