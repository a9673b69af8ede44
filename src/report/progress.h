#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>

namespace offramp {

// A bar on stderr, if that is a terminal and the work lasts long enough to need one. It erases itself.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // From any thread.
  void advance();

 private:
  std::mutex mutex_;
  size_t total_;
  size_t done_ = 0;
  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_drawing_;
};

}  // namespace offramp
