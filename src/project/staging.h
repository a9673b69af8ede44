// Writing that takes effect all at once, or leaves nothing behind.
#pragma once

#include <csignal>
#include <filesystem>
#include <utility>
#include <vector>

namespace offramp {

// While one lives, Ctrl-C, SIGTERM and a closed terminal wait for the next check(), so that it can clean up.
class Staging {
 public:
  Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // A free name beside `destination`. Whatever is made there takes its place on commit().
  std::filesystem::path stage(const std::filesystem::path& destination);
  // Throws Error if the user asked to stop.
  static void check();
  void commit();

 private:
  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> moves_;
  std::vector<std::filesystem::path> new_folders_;
  sigset_t old_mask_{};
};

}  // namespace offramp
