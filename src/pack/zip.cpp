#include "pack/zip.h"

#include <libdeflate.h>
#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <unistd.h>

#include <algorithm>
#include <format>

#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr uint64_t kMostMembers = 200'000;
constexpr uint64_t kLargestMember = 64 << 20;
constexpr uint64_t kLargestTotal = uint64_t{8} << 30;
constexpr uint64_t kAlwaysSafeTotal = 8 << 20;
constexpr uint64_t kHighestRatio = 200;

bool climbs_out(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '/');
  return name.empty() || name.starts_with('/') || name.find_first_of(std::string_view("\\:\0", 3)) != name.npos ||
         std::ranges::find(parts, "..") != parts.end();
}

}  // namespace

ZipReader::ZipReader(const std::filesystem::path& path) : path_(path), file_(nullptr, unzClose) {
  if (access(path.c_str(), R_OK) != 0) fail_on_file("read", path, errno);
  if (!std::filesystem::is_regular_file(path))
    refuse("it is not a file; a pack is a zip that `offramp snapshot` wrote");
  const uint64_t file_size = std::filesystem::file_size(path);
  file_.reset(unzOpen64(path.c_str()));
  if (!file_) {
    const std::string start = read_file(path, 4);
    refuse(start.empty() || start == "PK\5\6" ? "it is empty"
           : start.starts_with("PK")          ? "the zip is truncated or damaged"
                                              : "it is not a zip file");
  }
  unz_global_info64 whole{};
  unzGetGlobalInfo64(file_.get(), &whole);
  if (whole.number_entry > kMostMembers) refuse(std::format("it holds more than {} files", kMostMembers));
  uint64_t total = 0;
  for (uint64_t i = 0; i < whole.number_entry; ++i) {
    unz_file_info64 info{};
    unz64_file_pos position{};
    char buffer[1024];
    if ((i == 0 ? unzGoToFirstFile(file_.get()) : unzGoToNextFile(file_.get())) != UNZ_OK ||
        unzGetCurrentFileInfo64(file_.get(), &info, buffer, sizeof buffer, nullptr, 0, nullptr, 0) != UNZ_OK ||
        unzGetFilePos64(file_.get(), &position) != UNZ_OK || info.size_filename >= sizeof buffer ||
        info.compressed_size > file_size) {
      refuse("the zip is truncated or damaged");
    }
    const std::string name(buffer, info.size_filename);
    if (climbs_out(name)) refuse(std::format("the path `{}` climbs out of the pack", name));
    if ((info.flag & 1) != 0 || (info.compression_method != 0 && info.compression_method != Z_DEFLATED)) {
      refuse(std::format("`{}` is encrypted, or compressed in another way than deflate", name));
    }
    const uint64_t size = std::max(info.uncompressed_size, info.compressed_size);
    total += size;
    if (size > kLargestMember) {
      refuse(std::format("`{}` is over {} MiB when unpacked, like a zip bomb", name, kLargestMember >> 20));
    }
    if (total > std::clamp(file_size * kHighestRatio, kAlwaysSafeTotal, kLargestTotal)) {
      refuse(std::format("it is too large when unpacked, like a zip bomb (at `{}`)", name));
    }
    if (name.ends_with('/')) continue;
    members_[name] = {
        position.pos_in_zip_directory,   position.num_of_file,        info.compressed_size, info.uncompressed_size,
        static_cast<uint32_t>(info.crc), info.compression_method != 0};
  }
  if (members_.empty()) refuse("it is empty");
}

void ZipReader::refuse(const std::string& cause) const { throw Error(std::format("{}: {}", path_.string(), cause)); }

std::string ZipReader::read(const std::string& name) const {
  const Member& member = members_.at(name);
  std::string packed(member.packed_size, '\0');
  bool whole = false;
  {
    const std::lock_guard lock(mutex_);
    const unz64_file_pos position{member.directory_offset, member.number};
    int method = 0, level = 0;
    whole = unzGoToFilePos64(file_.get(), &position) == UNZ_OK &&
            unzOpenCurrentFile2(file_.get(), &method, &level, 1) == UNZ_OK &&
            unzReadCurrentFile(file_.get(), packed.data(), packed.size()) == std::ssize(packed);
    unzCloseCurrentFile(file_.get());
  }
  std::string text = member.deflated ? std::string(member.size, '\0') : packed;
  if (whole && member.deflated) {
    libdeflate_decompressor* inflater = libdeflate_alloc_decompressor();
    whole = libdeflate_deflate_decompress(inflater, packed.data(), packed.size(), text.data(), text.size(), nullptr) ==
            LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
  }
  if (!whole || libdeflate_crc32(0, text.data(), text.size()) != member.crc) {
    refuse(std::format("`{}` is damaged", name));
  }
  return text;
}

void write_zip(const std::filesystem::path& path, const std::map<std::string, std::string>& files) {
  const std::filesystem::path temporary = temporary_in(path.parent_path());
  zipFile zip = zipOpen64(temporary.c_str(), APPEND_STATUS_CREATE);
  if (zip == nullptr) fail_on_file("write", path, errno);
  bool written = true;
  for (const auto& [name, text] : files) {
    const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
    written = written &&
              zipOpenNewFileInZip(zip, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, Z_DEFLATED,
                                  Z_DEFAULT_COMPRESSION) == ZIP_OK &&
              zipWriteInFileInZip(zip, text.data(), text.size()) == ZIP_OK && zipCloseFileInZip(zip) == ZIP_OK;
  }
  if (zipClose(zip, nullptr) != ZIP_OK || !written || std::rename(temporary.c_str(), path.c_str()) != 0) {
    const int code = errno;
    unlink(temporary.c_str());
    fail_on_file("write", path, code);
  }
}

}  // namespace offramp
