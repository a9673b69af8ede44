// Where reports go: a terminal, or the folder that `-r` names.
#pragma once

#include <cstdio>
#include <filesystem>

#include "report/finding.h"

namespace offramp {

// In colour if `stream` is a terminal and NO_COLOR is not set.
void print_text(const Report& report, FILE* stream);

// Byte for byte, unless `stream` is a terminal.
void print_diff(std::string_view diff, FILE* stream);

// Writes report.json, .csv, .xlsx and .html, creating `folder` if it is missing. Throws Error.
void write_report_files(const Report& report, const std::filesystem::path& folder);

}  // namespace offramp
