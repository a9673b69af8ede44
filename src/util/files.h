// Whole-file reads and writes. Each failure is an Error that names the path and the cause.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

namespace offramp {

// Throws the Error "cannot ACTION PATH: " and the text of the errno `code`.
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path, int code);

inline constexpr uintmax_t kMebibyte = 1 << 20;

// The first `limit` bytes. A pipe is read to its end, or refused if nothing writes to it.
std::string read_file(const std::filesystem::path& path, size_t limit = std::string::npos);

// Known by its byte order mark, or by a first character in ASCII. UTF-32 counts too.
bool is_utf16(std::string_view text);

// A file that a user wrote and without which a command cannot go on. It is refused past `limit` bytes, or in UTF-16.
// CR line ends become line feeds.
std::string read_text_file(const std::filesystem::path& path, size_t limit);

// A free, hidden name in `folder`, for something that is renamed when it is complete. A process's first call for a
// folder removes what killed processes of this machine left there under such names.
std::filesystem::path temporary_in(const std::filesystem::path& folder);
bool is_temporary(const std::filesystem::path& path);

// Writes beside `path` and renames, so that the file is always whole, old or new. An existing file keeps its mode.
void write_file(const std::filesystem::path& path, std::string_view contents);

// Where offramp may keep what it can make again. Empty if the user has no home.
std::filesystem::path cache_folder();

// Creates the folder and its parents, if they are missing.
void make_folder(const std::filesystem::path& path);

// Writes to stdout or stderr and flushes, so that a full disk is noticed.
void write_stream(FILE* stream, std::string_view contents);

}  // namespace offramp
