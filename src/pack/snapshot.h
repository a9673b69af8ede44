// Makes a pack from the raw facts that python/offramp/snapshot leaves in a session.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace offramp {

struct Snapshot {
  std::filesystem::path output;
  std::vector<std::string> files;    // launch scripts and configs
  std::vector<std::string> command;  // may be empty
  int steps = 2;
  bool stop = false;
};

// Runs the command, writes the pack, says so on stderr, and returns the command's status. Throws Error.
int take_snapshot(const Snapshot& snapshot);

// For ConfigChecker, which has no wrapper around it. The caller removes the session's folder.
std::filesystem::path begin_own_snapshot();
// Every rank writes the same file, so it keeps what other ranks have written since `since`, in nanoseconds of Unix
// time.
void end_own_snapshot(const std::filesystem::path& session, const Snapshot& snapshot, bool has_model, int64_t since);

}  // namespace offramp
