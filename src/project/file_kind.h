#pragma once

#include <cstdint>
#include <filesystem>

namespace offramp {

enum class FileKind : uint8_t {
  Other,
  Python,
  Notebook,
  Shell,
  Yaml,
  Json,
  Toml,
  Requirements,
  SetupCfg,
  Dockerfile,
  Makefile,
  Native
};

// In any letter case.
FileKind kind_by_name(const std::filesystem::path& path);
// As above; a file without an extension is known by its `#!` line. Throws Error.
FileKind kind_of_file(const std::filesystem::path& path);

inline bool is_config(FileKind kind) {
  return kind == FileKind::Yaml || kind == FileKind::Json || kind == FileKind::Toml;
}

// The largest file of this kind that is read, in bytes.
uintmax_t size_limit(FileKind kind);

}  // namespace offramp
