#include "project/staging.h"

#include <algorithm>
#include <array>

#include "util/error.h"
#include "util/files.h"

namespace offramp {

namespace fs = std::filesystem;

constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP};

Staging::Staging() {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : kStopSignals) {
    // One that is ignored, as under nohup, would be seen waiting if it were held.
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&held, signal);
  }
  sigprocmask(SIG_BLOCK, &held, &old_mask_);
}

Staging::~Staging() {
  std::error_code ignored;
  for (const auto& [temporary, destination] : moves_) fs::remove_all(temporary, ignored);
  for (const fs::path& folder : new_folders_) fs::remove(folder, ignored);
  sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
}

fs::path Staging::stage(const fs::path& destination) {
  check();
  const fs::path folder = destination.parent_path();
  std::error_code unreadable;
  for (fs::path missing = folder; !fs::exists(missing, unreadable); missing = missing.parent_path()) {
    new_folders_.push_back(missing);
  }
  make_folder(folder);
  return moves_.emplace_back(temporary_in(folder), destination).first;
}

void Staging::check() {
  sigset_t waiting;
  sigpending(&waiting);
  for (const int signal : kStopSignals) {
    if (sigismember(&waiting, signal) == 1) throw Error("interrupted");
  }
}

void Staging::commit() {
  check();
  for (const auto& [temporary, destination] : moves_) {
    if (std::rename(temporary.c_str(), destination.c_str()) != 0) fail_on_file("write", destination, errno);
  }
  moves_.clear();
  new_folders_.clear();
}

}  // namespace offramp
