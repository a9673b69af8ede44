// JSON as one flat list of values, for the many large files of a pack. It takes Python's NaN and Infinity.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace offramp {

// What a value holds follows it in the list. As a range, it gives its members or items.
struct FlatJsonNode {
  enum class Kind : uint8_t { Null, Boolean, Natural, Negative, Real, Text, Array, Object };

  struct Iterator {
    using value_type = FlatJsonNode;
    using difference_type = std::ptrdiff_t;
    const FlatJsonNode* node;

    const FlatJsonNode& operator*() const { return *node; }
    Iterator& operator++() { return *this = node->end(); }
    Iterator operator++(int) { return {std::exchange(node, node->end().node)}; }
    bool operator==(const Iterator&) const = default;
  };

  Kind kind;
  uint32_t descendants = 0;
  std::string_view name;  // of an object's member
  std::string_view text;
  double number = NAN;
  uint64_t whole = 0;  // exact, and in two's complement if Negative

  [[nodiscard]] Iterator begin() const { return {this + 1}; }
  [[nodiscard]] Iterator end() const { return {this + 1 + descendants}; }
};

// The root comes first; none if `json` is not JSON. It is overwritten, and the nodes point into it.
std::vector<FlatJsonNode> parse_json_nodes(std::string& json);

}  // namespace offramp
