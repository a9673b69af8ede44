#include "util/files.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "util/error.h"

namespace offramp {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

}  // namespace

void fail_on_file(std::string_view action, const std::filesystem::path& path, int code) {
  throw Error(fmt::format("cannot {} {}: {}", action, path.string(), std::strerror(code)));
}

std::string read_file(const std::filesystem::path& path, size_t limit) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail_on_file("read", path, errno);
  std::string contents;
  char block[1 << 16];
  while (const size_t size = std::fread(block, 1, std::min(sizeof block, limit - contents.size()), file.get())) {
    contents.append(block, size);
  }
  if (std::ferror(file.get()) != 0) fail_on_file("read", path, errno);
  return contents;
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  const std::filesystem::path temporary = path.parent_path() / fmt::format(".offramp-{}.tmp", gettid());
  File file(std::fopen(temporary.c_str(), "wbxe"), std::fclose);
  if (!file) fail_on_file("write", path, errno);
  struct stat old {};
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
