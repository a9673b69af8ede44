// Files that the build puts inside the binary: data/, python/, src/device/, and src/**/*.{py,html}.
#pragma once

#include <span>
#include <string_view>

namespace offramp {

struct EmbeddedFile {
  std::string_view path;  // relative to the repository root
  std::string_view contents;
};

// Sorted by path.
std::span<const EmbeddedFile> embedded_files();

// Throws std::logic_error if the build holds no such file.
std::string_view embedded(std::string_view path);

}  // namespace offramp
