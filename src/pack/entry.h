// One JSON file of a pack: settings and tensors, by dotted key. See docs/pack-format.md.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

struct TensorFacts {
  std::string key;
  std::string dtype, shape, hash;  // msprobe records none of these
  int64_t count = 0;
  int64_t nonfinite = 0;
  double min = 0, max = 0, mean = 0, norm = 0;
  std::array<double, 4> sketch{};
  size_t sketch_size = 0;
  std::vector<uint32_t> samples;  // a short hash of each row of a batch
};

using Facts = std::map<std::string, std::string>;

struct Entry {
  Facts settings;
  std::vector<TensorFacts> tensors;

  // Its settings replace those of the same key.
  void add(Entry other);
  // Empty if there is none.
  [[nodiscard]] std::string setting(const std::string& key) const;
};

// Nested objects become dotted keys, and every other value becomes text. Empty unless `json` is a JSON object.
std::optional<Entry> parse_entry(std::string json);
std::string format_entry(const Entry& entry);

// If all of `text` is a number.
std::optional<double> number_in(std::string_view text);

}  // namespace offramp
