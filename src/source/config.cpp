#include "source/config.h"

namespace offramp {

std::string ConfigValue::dotted_key() const {
  std::string dotted;
  for (const ConfigStep& step : path) {
    if (!step.is_item()) dotted.append(dotted.empty() ? "" : ".").append(step.key);
  }
  return dotted;
}

void check_config_depth(const std::vector<ConfigStep>& path, size_t offset) {
  constexpr size_t kDeepest = 100;
  if (path.size() > kDeepest) throw ConfigError("nested more than 100 deep", offset);
}

}  // namespace offramp
