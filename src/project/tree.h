// The files of a project that offramp reads.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "project/file_kind.h"

namespace offramp {

struct TreeFile {
  std::string path;  // relative to the root
  FileKind kind = FileKind::Other;
  uintmax_t size = 0;
};

// A .gitignore pattern, and the folder that it is relative to: the project's root, or one above it.
struct Exclusion {
  std::string pattern;
  std::filesystem::path folder;
};

struct ProjectTree {
  std::filesystem::path root;  // canonical; for one file, its folder
  bool one_file = false;
  std::vector<TreeFile> files;       // in a fixed order, without those of FileKind::Other
  std::vector<std::string> skipped;  // folders and code that were not read, each with the reason
};

// Reads a folder or one file. An Exclusion without a folder is relative to the root. Throws Error.
ProjectTree walk_project(const std::filesystem::path& input, const std::vector<Exclusion>& exclusions);

}  // namespace offramp
