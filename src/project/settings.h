// `[tool.offramp]` in pyproject.toml, or offramp.toml.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "project/tree.h"
#include "targets/target.h"

namespace offramp {

struct Settings {
  TargetChoice target;
  std::vector<Exclusion> exclusions;
  std::vector<std::string> ignored_rules;
  std::filesystem::path baseline;

  // The nearest settings at or above `start`, a file or folder, within its repository. Throws Error.
  static Settings find(const std::filesystem::path& start);

  // Flags win. A chip, release or mode that was set for another target than the flags name is dropped.
  [[nodiscard]] TargetChoice under(TargetChoice flags) const;
};

}  // namespace offramp
