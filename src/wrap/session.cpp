#include "wrap/session.h"

#include <sys/statvfs.h>

#include <cstdlib>
#include <cstring>
#include <format>

#include "util/embedded.h"
#include "util/error.h"
#include "util/files.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr std::string_view kPathKeeper = "keep_python_path.so";

bool can_preload_from(const std::filesystem::path& folder) {
  struct statvfs mount{};
  return statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0 && !folder.native().contains(" ");
}

// Writes the files that are missing or differ.
void unpack_runtime(const std::filesystem::path& folder) {
  for (const EmbeddedFile& file : embedded_files()) {
    // A folder called `data` beside the package would be importable, and could hide the user's of that name.
    const bool is_data = file.path.starts_with("data/");
    if (!is_data && !file.path.starts_with("python/")) continue;
    const auto path = is_data ? folder / "offramp" / file.path : folder / file.path.substr(file.path.find('/') + 1);
    if (std::filesystem::is_regular_file(path) && read_file(path) == file.contents) continue;
    make_folder(path.parent_path());
    write_file(path, file.contents);
  }
}

// In the cache, Python keeps its compiled files from one run to the next.
std::filesystem::path unpacked_runtime(const std::filesystem::path& fallback) {
  size_t digest = 0;
  for (const EmbeddedFile& file : embedded_files()) digest = digest * 31 + std::hash<std::string_view>()(file.contents);
  try {
    if (const auto cache = cache_folder(); !cache.empty()) {
      unpack_runtime(cache / std::format("runtime-{:016x}", digest));
      return cache / std::format("runtime-{:016x}", digest);
    }
  } catch (const std::runtime_error&) {  // a cache that cannot be used only costs time
  }
  unpack_runtime(fallback);
  return fallback;
}

}  // namespace

Session::Session(std::string_view hook, std::map<std::string, std::string> settings) {
  std::string name = std::filesystem::canonical(std::filesystem::temp_directory_path()) / kSessionPrefix;
  name += "XXXXXX";
  if (name.contains(":")) throw Error("TMPDIR cannot go on PYTHONPATH, as it holds a colon");
  if (mkdtemp(name.data()) == nullptr) throw Error(std::format("cannot create {}: {}", name, std::strerror(errno)));
  folder_ = name;
  settings["hook"] = hook;
  settings["cache"] = cache_folder();
  settings["offramp"] = std::filesystem::read_symlink("/proc/self/exe");
  try {
    fill(settings);
  } catch (const Error&) {
    std::filesystem::remove_all(folder_);
    throw;
  }
  extend_variable("OFFRAMP_SESSIONS", folder_, false);
  extend_variable("PYTHONPATH", folder_, true);
  if (can_preload_from(folder_)) extend_variable("LD_PRELOAD", folder_ / kPathKeeper, false);
}

Session::~Session() {
  std::error_code ignored;
  if (!kept_) std::filesystem::remove_all(folder_, ignored);
}

void Session::fill(const std::map<std::string, std::string>& settings) const {
  const std::filesystem::path runtime = unpacked_runtime(folder_ / "offramp-runtime");
  for (const auto& entry : std::filesystem::directory_iterator(runtime)) {
    if (!entry.path().filename().native().starts_with('.'))
      std::filesystem::create_symlink(entry.path(), folder_ / entry.path().filename());
  }
  write(kPathKeeper, embedded(kPathKeeper));
  std::string fields;
  for (const auto& [key, value] : settings) fields += key + '\0' + value + '\0';
  write("offramp-settings", fields);
  make_folder(folder_ / "offramp-events");
}

void Session::write(const std::filesystem::path& name, std::string_view contents) const {
  make_folder((folder_ / name).parent_path());
  write_file(folder_ / name, contents);
}

}  // namespace offramp
