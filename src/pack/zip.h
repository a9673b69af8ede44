// Zip files, read with limits and written atomically.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace offramp {

class ZipReader {
 public:
  struct Member {
    uint64_t directory_offset, number, packed_size, size;
    uint32_t crc;
    bool deflated;
  };

  // Throws Error for what is no zip, a name that climbs out, or a bomb.
  explicit ZipReader(const std::filesystem::path& path);

  // Files only. Of a repeated name, the last.
  [[nodiscard]] const std::map<std::string, Member>& members() const { return members_; }
  // From any thread. Throws Error.
  [[nodiscard]] std::string read(const std::string& name) const;
  // Throws the Error "PATH: cause".
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<void, int (*)(void*)> file_;
  std::map<std::string, Member> members_;
  mutable std::mutex mutex_;
};

// The file is whole, old or new. Throws Error.
void write_zip(const std::filesystem::path& path, const std::map<std::string, std::string>& files);

}  // namespace offramp
