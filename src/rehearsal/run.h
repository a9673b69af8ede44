// What a rehearsal's processes recorded, merged, and the findings made of it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rehearsal/rehearsal.h"
#include "wrap/events.h"

namespace offramp {

class Run {
 public:
  Run(const Rehearsal& asked, std::vector<ProcessLog> logs, int exit_status);

  // In order of first appearance. Equal events of several processes are one, with the sum of their counts.
  [[nodiscard]] const std::vector<Event>& all(const std::string& kind) const;
  [[nodiscard]] int64_t total(const std::string& kind) const;
  // The largest count that one process has.
  [[nodiscard]] int64_t most(std::string_view kind) const;
  // Optimizer steps or, if there were none, backward passes.
  [[nodiscard]] int64_t steps() const { return most("steps") > 0 ? most("steps") : most("backwards"); }
  // Whether an exception from this event's line ended a process.
  [[nodiscard]] bool crashed_at(const Event& event) const;

  const Rehearsal& rehearsal;
  const Target& target;
  const std::vector<ProcessLog> processes;
  const int status;

 private:
  std::map<std::string, std::vector<Event>> by_kind_;
};

class RunFindings {
 public:
  explicit RunFindings(const Run& run) : run_(run) {}

  // At the event's line, naming the library's line if it arose there. Honours `ignore`.
  void add(const Rule& rule, Level level, const Event& event, std::string message, std::string remedy);
  // The text of one of the user's files; empty if it cannot be read.
  const std::string& source(const std::string& path);
  // The line and those around it, in lower case.
  std::string lines_around(const Event& event, int reach);
  std::vector<Finding> take();

 private:
  const Run& run_;
  std::map<std::string, std::string> sources_;
  std::vector<Finding> findings_;
};

// " (3 times)", or nothing for once.
std::string times(int64_t count);

}  // namespace offramp
