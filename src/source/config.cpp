#include "source/config.h"

#include <algorithm>

#include "source/lines.h"

namespace offramp {

std::string ConfigValue::dotted_key() const {
  std::string dotted;
  for (const ConfigStep& step : path) {
    if (!step.is_item()) dotted.append(dotted.empty() ? "" : ".").append(step.key);
  }
  return dotted;
}

std::string masked_to_ascii(std::string_view text) {
  std::string ascii(without_bom(text));
  for (char& c : ascii) {
    if ((c & 0x80) != 0) c = static_cast<char>('g' + (c & 0x7F) % 19);
  }
  return ascii;
}

std::string unmasked(std::string_view parsed, std::string_view written) {
  return std::string(std::ranges::any_of(written, [](char c) { return (c & 0x80) != 0; }) ? written : parsed);
}

void check_config_depth(const std::vector<ConfigStep>& path, size_t offset) {
  constexpr size_t kDeepest = 100;
  constexpr size_t kLongestPath = 2000;
  size_t length = 0;
  for (const ConfigStep& step : path) length += step.key.size();
  if (path.size() > kDeepest || length > kLongestPath) throw ConfigError("nested too deep", offset);
}

}  // namespace offramp
