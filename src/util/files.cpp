#include "util/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <format>
#include <memory>
#include <mutex>
#include <set>

#include "util/error.h"
#include "util/text.h"

namespace offramp {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

constexpr std::string_view kTemporaryPrefix = ".offramp-";

// Opening a named pipe in the usual way waits for a writer, for ever.
File open_for_reading(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  File file(descriptor < 0 ? nullptr : fdopen(descriptor, "rb"), std::fclose);
  if (!file) fail_on_file("read", path, errno);
  constexpr int kPatienceMs = 1000;
  pollfd wanted = {.fd = descriptor, .events = POLLIN};
  const bool silent = poll(&wanted, 1, kPatienceMs) == 0;
  fcntl(descriptor, F_SETFL, 0);
  if (silent && std::ungetc(std::fgetc(file.get()), file.get()) == EOF && poll(&wanted, 1, 0) == 0) {
    throw Error(std::format("cannot read {}: it is a pipe that nothing writes to", path.string()));
  }
  return file;
}

// A process's number means something only on its own machine and in its own container, and folders may be shared.
std::string machine_prefix() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  struct stat processes{};
  stat("/proc/self/ns/pid", &processes);
  return std::format("{}{:x}-", kTemporaryPrefix, std::hash<std::string_view>()(host) ^ processes.st_ino);
}

void remove_leftovers(const std::filesystem::path& folder, std::string_view prefix) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    const auto owner = whole_number(split(std::string_view(name).substr(prefix.size()), '-').front());
    if (owner && (*owner == getpid() || (kill(*owner, 0) != 0 && errno == ESRCH))) {
      std::filesystem::remove_all(entry.path(), ignored);
    }
  }
}

}  // namespace

void fail_on_file(std::string_view action, const std::filesystem::path& path, int code) {
  throw Error(std::format("cannot {} {}: {}", action, path.string(), std::strerror(code)));
}

std::string read_file(const std::filesystem::path& path, size_t limit) {
  const File file = open_for_reading(path);
  std::string contents;
  char block[1 << 16];
  while (const size_t size = std::fread(block, 1, std::min(sizeof block, limit - contents.size()), file.get())) {
    contents.append(block, size);
  }
  if (std::ferror(file.get()) != 0) fail_on_file("read", path, errno);
  return contents;
}

bool is_utf16(std::string_view text) {
  const std::string_view start = text.substr(0, 4);
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") || start.ends_with("\xFE\xFF") ||
         (start.size() == 4 && (start[0] == '\0') != (start[1] == '\0') && (start[2] == '\0' || start[3] == '\0'));
}

std::string read_text_file(const std::filesystem::path& path, size_t limit) {
  std::string text = read_file(path, limit + 1);
  if (text.size() > limit) throw Error(std::format("{} is over {} MiB", path.string(), limit / kMebibyte));
  if (is_utf16(text)) throw Error(path.string() + " is in UTF-16; save it as UTF-8");
  if (has_cr_line_ends(text)) return with_line_feeds(std::move(text));
  return text;
}

std::filesystem::path temporary_in(const std::filesystem::path& folder) {
  static const std::string prefix = machine_prefix();
  static std::mutex mutex;
  static std::set<std::pair<dev_t, ino_t>> cleared;
  static uint64_t count = 0;
  const std::scoped_lock lock(mutex);
  struct stat identity{};
  if (stat((folder / ".").c_str(), &identity) == 0 && cleared.emplace(identity.st_dev, identity.st_ino).second) {
    remove_leftovers(folder / ".", prefix);
  }
  return folder / std::format("{}{}-{}", prefix, getpid(), count++);
}

bool is_temporary(const std::filesystem::path& path) { return path.filename().native().starts_with(kTemporaryPrefix); }

void write_file(const std::filesystem::path& path, std::string_view contents) {
  const std::filesystem::path temporary = temporary_in(path.parent_path());
  File file(std::fopen(temporary.c_str(), "wbxe"), std::fclose);
  if (!file) fail_on_file("write", path, errno);
  struct stat old{};
  const bool written = (stat(path.c_str(), &old) != 0 || fchmod(fileno(file.get()), old.st_mode & 07777) == 0) &&
                       std::fwrite(contents.data(), 1, contents.size(), file.get()) == contents.size() &&
                       std::fclose(file.release()) == 0 && std::rename(temporary.c_str(), path.c_str()) == 0;
  if (!written) {
    const int code = errno;
    unlink(temporary.c_str());
    fail_on_file("write", path, code);
  }
}

std::filesystem::path cache_folder() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  if (chosen != nullptr && *chosen == '/') return std::filesystem::path(chosen) / "offramp";
  const char* home = std::getenv("HOME");
  return home == nullptr || *home == '\0' ? std::filesystem::path() : std::filesystem::path(home) / ".cache/offramp";
}

void make_folder(const std::filesystem::path& path) {
  std::error_code failure;
  std::filesystem::create_directories(path, failure);
  if (failure) fail_on_file("create", path, failure.value());
}

void write_stream(FILE* stream, std::string_view contents) {
  if (std::fwrite(contents.data(), 1, contents.size(), stream) != contents.size() || std::fflush(stream) != 0) {
    fail_on_file("write", "the output", errno);
  }
}

}  // namespace offramp
