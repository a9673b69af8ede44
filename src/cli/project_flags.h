// The flags and the output that `scan` and `port` share.
#pragma once

#include "cli/command.h"
#include "project/job.h"

namespace offramp {

struct ProjectFlags {
  ProjectJob job;
  std::filesystem::path path;  // the input, if it came without -i
  std::string format = "text";
  std::filesystem::path report_folder;

  void add_to(CLI::App& app);
  // --format and -r alone.
  void add_report_flags(CLI::App& app);
  // Call once the flags are parsed.
  void finish(const CLI::App& app);
  // Writes the report files, if asked for, and prints the report to `stream`.
  void deliver(const Report& report, FILE* stream) const;
};

// An option for a path, which may hold spaces and may not be empty.
CLI::Option* add_path_option(CLI::App& app, const std::string& names, std::filesystem::path& path,
                             const std::string& help);

}  // namespace offramp
