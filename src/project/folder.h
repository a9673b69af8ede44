// One folder's entries, as the walk and the copy both see them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace offramp {

struct FolderEntry {
  enum class Type : uint8_t {
    File,  // or a link to a file outside the project
    Folder,
    Link,         // to `target`, inside the project
    Environment,  // a virtual environment
    Unusable,     // a pipe, socket or device, or a link that loops or leads to no file outside the project
  };

  std::filesystem::path path;
  Type type = Type::File;
  std::filesystem::path target;
};

// Sorted by name, without version-control data and caches. `root` is the project, and is canonical. Throws Error.
std::vector<FolderEntry> list_folder(const std::filesystem::path& folder, const std::filesystem::path& root);

// Whether `path` is `folder` or lies below it, by name alone.
bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace offramp
