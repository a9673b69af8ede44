// Findings that were accepted earlier, so that CI fails only on new ones.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "report/finding.h"

namespace offramp {

class Baseline {
 public:
  // From a report in JSON. Throws Error.
  static Baseline read(const std::filesystem::path& file);

  // Each known finding hides one with the same rule, level, path and message, wherever its line has moved.
  // Returns how many were hidden.
  int64_t remove_known(std::vector<Finding>& findings) const;

 private:
  std::map<std::string, std::vector<std::pair<int, int>>> places_;  // lines and columns
};

}  // namespace offramp
