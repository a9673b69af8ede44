// Puts back the files that a rehearsal changed. python/offramp/rehearsal/files.py keeps them, in the session:
// HASH.path is a link to "INODE:PATH", and HASH is the file, link or folder that was there, if one was.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "wrap/events.h"
#include "wrap/session.h"

namespace offramp {

class Originals {
 public:
  // Starts a small process that restores the files if this one is killed.
  explicit Originals(Session& session);
  Originals(const Originals&) = delete;
  Originals& operator=(const Originals&) = delete;
  ~Originals();

  // Returns sentences for the summary.
  std::vector<std::string> restore();
  [[nodiscard]] const std::vector<std::string>& restored() const { return restored_; }
  // Where the rehearsal's versions went.
  [[nodiscard]] const std::vector<std::string>& set_aside() const { return set_aside_; }
  // A `not-restored` event for each file that could not be put back.
  [[nodiscard]] const std::vector<Event>& failures() const { return failures_; }

 private:
  // Returns a sentence, or nothing if the file is as it was.
  std::string restore_one(const std::filesystem::path& path, const std::filesystem::path& kept, uintmax_t inode);
  std::filesystem::path place_for(const std::filesystem::path& path);

  Session& session_;
  std::filesystem::path start_, aside_;
  std::vector<std::string> restored_, set_aside_;
  std::vector<Event> failures_;
  int guardian_ = -1;  // a pipe: a byte dismisses it, and the end of the pipe wakes it
};

// Ends the hooked processes that outlive the command, after a moment's grace. Returns how many there were.
size_t end_processes(const std::filesystem::path& session);

}  // namespace offramp
