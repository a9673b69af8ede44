// JSON as a tree whose every node knows its place in the text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

struct JsonNode {
  enum class Kind : uint8_t { Object, List, String, Literal };

  Kind kind = Kind::Object;
  std::string key;   // its name in the object that holds it
  std::string text;  // of a string, decoded; of a literal, as written
  uint32_t offset = 0;
  std::vector<JsonNode> children;

  // An object's first member of that name, or null.
  [[nodiscard]] const JsonNode* find(std::string_view name) const;
  // That member's text; empty if it has none.
  [[nodiscard]] std::string_view text_of(std::string_view name) const;
  // The objects in the list of that name.
  [[nodiscard]] std::vector<const JsonNode*> items(std::string_view name) const;

  // Each adds a member or an item, and returns it.
  JsonNode& add(Kind child_kind, std::string name = "");
  JsonNode& add(std::string name, std::string value);
};

// Throws ConfigError.
JsonNode parse_json_tree(std::string_view text);

// Indented, with one member to a line.
std::string format_json_tree(const JsonNode& node);

}  // namespace offramp
