#include "report/progress.h"

#include <unistd.h>

#include <algorithm>
#include <format>

namespace offramp {

using namespace std::chrono_literals;

ProgressBar::ProgressBar(size_t total)
    : total_(total),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      next_drawing_(std::chrono::steady_clock::now() + 300ms) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::advance() {
  if (!on_terminal_) return;
  const std::scoped_lock lock(mutex_);
  done_ = std::min(done_ + 1, total_);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_drawing_) return;
  next_drawing_ = now + 100ms;
  drawn_ = true;
  constexpr size_t kWidth = 30;
  const std::string bar(kWidth * done_ / total_, '#');
  std::fputs(std::format("\r[{:<{}}] {}/{} files", bar, kWidth, done_, total_).c_str(), stderr);
}

}  // namespace offramp
