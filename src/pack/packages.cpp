#include "pack/packages.h"

#include <filesystem>

#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string metadata_field(std::string_view metadata, std::string_view name) {
  for (const std::string_view line : split(metadata, '\n')) {
    if (line.starts_with(name)) return std::string(trim(line.substr(name.size())));
  }
  return "";
}

}  // namespace

std::string package_key(std::string_view name) { return replace_all(replace_all(lower(name), "_", "-"), ".", "-"); }

Facts installed_packages(std::string_view python_path) {
  constexpr size_t kHeader = 4096;
  Facts versions;
  for (const std::string_view folder : split(python_path, '\n')) {
    std::error_code absent;
    for (const auto& item : std::filesystem::directory_iterator(folder, absent)) {
      const std::filesystem::path& path = item.path();
      if (path.extension() != ".dist-info" && path.extension() != ".egg-info") continue;
      try {
        const char* file = path.extension() == ".dist-info" ? "METADATA" : "PKG-INFO";
        const std::string metadata = read_file(item.is_directory(absent) ? path / file : path, kHeader);
        const std::string name = package_key(metadata_field(metadata, "Name:"));
        if (!name.empty()) versions.try_emplace(name, metadata_field(metadata, "Version:"));
      } catch (const Error&) {
        // What a failed installation left behind.
      }
    }
  }
  return versions;
}

}  // namespace offramp
