#include "project/staging.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "util/error.h"
#include "util/files.h"

namespace offramp {

namespace fs = std::filesystem;

Staging::Staging() {
  sigset_t held;
  sigemptyset(&held);
  sigaddset(&held, SIGINT);
  sigaddset(&held, SIGTERM);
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
  return moves_.emplace_back(folder / fmt::format(".offramp-{}-{}", getpid(), moves_.size()), destination).first;
}

void Staging::check() {
  sigset_t waiting;
  sigpending(&waiting);
  if (sigismember(&waiting, SIGINT) == 1 || sigismember(&waiting, SIGTERM) == 1) throw Error("interrupted");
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
