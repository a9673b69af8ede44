// Whole-file reads and writes. Each failure is an Error that names the path and the cause.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace offramp {

std::string read_file(const std::filesystem::path& path);

// Writes beside `path` and renames, so that the file is always whole, old or new. An existing file keeps its mode.
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace offramp
