#include "targets/installation.h"

#include <unistd.h>

#include <stdexcept>

#include "targets/table.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {

std::string installation_fact(std::string_view name) {
  const Row* row = table("installation").find(name);
  if (row == nullptr) throw std::logic_error("data/installation.tsv lacks " + std::string(name));
  return std::string((*row)["value"]);
}

std::vector<std::filesystem::path> installation_paths(std::string_view name) {
  const std::string listed = installation_fact(name);
  std::vector<std::filesystem::path> paths;
  for (const std::string_view path : split(listed, ',')) {
    const bool at_home = path.starts_with('~');
    paths.emplace_back(from_environment(at_home ? "HOME" : "OFFRAMP_ROOT").append(path.substr(at_home ? 1 : 0)));
  }
  return paths;
}

std::filesystem::path installed_path(std::string_view name) {
  for (const std::filesystem::path& path : installation_paths(name)) {
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return {};
}

void export_mode(const Target& target) {
  if (target.vendor != Vendor::Gaudi) return;
  setenv(installation_fact("gaudi.mode_variable").c_str(), target.mode == Mode::Lazy ? "1" : "0",
         target.mode != Mode::Eager);
}

}  // namespace offramp
