// JSON, YAML and TOML as a flat list of scalars, each with its place in the text.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

struct ConfigStep {
  std::string key;      // empty for an item of a list
  int index = -1;       // that item's position
  uint32_t offset = 0;  // where the key is written, inside any quotes

  [[nodiscard]] bool is_item() const { return index >= 0; }
};

struct ConfigValue {
  std::vector<ConfigStep> path;
  std::string text;  // a string's decoded contents; anything else as written
  // The value as written, inside any quotes.
  uint32_t begin = 0;
  uint32_t end = 0;

  // The keys joined by dots, without the positions in lists.
  [[nodiscard]] std::string dotted_key() const;
};

struct ConfigError : std::runtime_error {
  ConfigError(const std::string& cause, size_t where) : std::runtime_error(cause), offset(where) {}
  uint32_t offset;
};

// Throws ConfigError if `path` is deeper or longer than any real file needs.
void check_config_depth(const std::vector<ConfigStep>& path, size_t offset);

// `text` without its BOM, and with a letter for each byte beyond ASCII. A parser that counts characters then gives byte
// offsets, and takes a file in any encoding.
std::string masked_to_ascii(std::string_view text);

// What a parser made of a masked piece of text; or, where the mask changed that piece, the piece as `written`.
std::string unmasked(std::string_view parsed, std::string_view written);

// Each gives the values in the order written, and throws ConfigError.
std::vector<ConfigValue> read_json(std::string_view text);
std::vector<ConfigValue> read_yaml(std::string_view text);
std::vector<ConfigValue> read_toml(std::string_view text);

// As read_json, but keeps nothing: for a large file of which little is wanted.
// With `containers`, each object and list is visited too, before its contents, as the value `{` or `[`.
void visit_json(std::string_view text, const std::function<void(const ConfigValue&)>& visit, bool containers = false);

}  // namespace offramp
