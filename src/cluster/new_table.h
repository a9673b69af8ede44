// Writes rank tables.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace offramp {

// One server, as flags or a line of a host file describe it.
struct ServerDescription {
  std::string origin;  // for messages, such as "hosts:3"
  std::string id;
  std::map<std::string, std::string> settings;  // by the keys of a host file
  std::filesystem::path folder;                 // where a relative path starts

  // Takes "NAME key=value ...". Throws Error.
  static ServerDescription parse(std::string_view line, std::string origin);
};

// Throws Error.
std::vector<ServerDescription> read_host_file(const std::filesystem::path& path);

// Each gives a table without faults as text, or throws Error. `version` and `chip` may be empty.
std::string new_rank_table(const std::vector<ServerDescription>& servers, const std::string& version,
                           const std::string& chip);
std::string merged_rank_table(const std::vector<std::string>& paths, const std::string& version,
                              const std::string& chip);

}  // namespace offramp
