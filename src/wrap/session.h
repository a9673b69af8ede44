// Puts a hook into every Python process that this process goes on to start.
//
// A session is a temporary folder with the embedded python/ and data/, the hook's settings, and events/. It goes first
// on PYTHONPATH, where its sitecustomize.py starts the hook of every session in OFFRAMP_SESSIONS, outermost first, and
// then runs the sitecustomize that it hid. So wrappers nest.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace offramp {

inline constexpr std::string_view kSessionPrefix = "offramp-session-";

class Session {
 public:
  // `hook` is a module under python/ with a function `start(session)`. Changes this process's environment.
  Session(std::string_view hook, std::map<std::string, std::string> settings);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  // Adds a file, with its folders.
  void write(const std::filesystem::path& name, std::string_view contents) const;
  // Leaves the folder behind.
  void keep() { kept_ = true; }

 private:
  void fill(const std::map<std::string, std::string>& settings) const;

  std::filesystem::path folder_;
  bool kept_ = false;
};

}  // namespace offramp
