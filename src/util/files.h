// Whole-file reads and writes. Each failure is an Error that names the path and the cause.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

namespace offramp {

// Throws the Error "cannot ACTION PATH: " and the text of the errno `code`.
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path, int code);

// The first `limit` bytes.
std::string read_file(const std::filesystem::path& path, size_t limit = std::string::npos);

// Writes beside `path` and renames, so that the file is always whole, old or new. An existing file keeps its mode.
void write_file(const std::filesystem::path& path, std::string_view contents);

// Where offramp may keep what it can make again. Empty if the user has no home.
std::filesystem::path cache_folder();

// Creates the folder and its parents, if they are missing.
void make_folder(const std::filesystem::path& path);

// Writes to stdout or stderr and flushes, so that a full disk is noticed.
void write_stream(FILE* stream, std::string_view contents);

}  // namespace offramp
