#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>

#include "source/config.h"
#include "source/lines.h"

namespace offramp {
namespace {

class TomlFlattener {
 public:
  explicit TomlFlattener(std::string_view text) : text_(text) {
    line_starts_.push_back(0);
    for (size_t at = text.size() - without_bom(text).size(); at < text.size(); ++at) {
      if ((text[at] & 0xC0) != 0x80) characters_.push_back(at);
      if (text[at] == '\n') line_starts_.push_back(characters_.size());
    }
    characters_.push_back(text.size());
  }

  std::vector<ConfigValue> read() {
    try {
      visit(toml::parse(text_));
    } catch (const toml::parse_error& error) {
      throw ConfigError("not valid TOML", offset(error.source().begin));
    }
    std::sort(values_.begin(), values_.end(), [](const auto& a, const auto& b) { return a.begin < b.begin; });
    return std::move(values_);
  }

 private:
  // toml++ counts lines and characters from 1.
  [[nodiscard]] uint32_t offset(const toml::source_position& position) const {
    const size_t line = std::min<size_t>(position.line - 1, line_starts_.size() - 1);
    return characters_[std::min<size_t>(line_starts_[line] + position.column - 1, characters_.size() - 1)];
  }

  [[nodiscard]] uint32_t quotes_at(uint32_t at) const {
    const std::string_view rest = text_.substr(at);
    if (rest.starts_with("'''") || rest.starts_with("\"\"\"")) return 3;
    return rest.starts_with('\'') || rest.starts_with('"') ? 1 : 0;
  }

  void descend(ConfigStep step, const toml::node& node) {
    path_.push_back(std::move(step));
    check_config_depth(path_, offset(node.source().begin));
    visit(node);
    path_.pop_back();
  }

  void visit(const toml::node& node) {
    if (const toml::table* entries = node.as_table()) {
      for (const auto& [key, value] : *entries) {
        const uint32_t at = offset(key.source().begin);
        descend({.key = std::string(key.str()), .offset = at + quotes_at(at)}, value);
      }
    } else if (const toml::array* items = node.as_array()) {
      for (size_t i = 0; i < items->size(); ++i) descend({.index = static_cast<int>(i)}, (*items)[i]);
    } else {
      const uint32_t quotes = quotes_at(offset(node.source().begin));
      const uint32_t begin = offset(node.source().begin) + quotes;
      const uint32_t end = std::max(begin, offset(node.source().end) - quotes);
      const auto* string = node.as_string();
      values_.push_back(
          {path_, string != nullptr ? string->get() : std::string(text_.substr(begin, end - begin)), begin, end});
    }
  }

  std::string_view text_;
  std::vector<uint32_t> characters_;   // the byte offset of each
  std::vector<uint32_t> line_starts_;  // indices into characters_
  std::vector<ConfigStep> path_;
  std::vector<ConfigValue> values_;
};

}  // namespace

std::vector<ConfigValue> read_toml(std::string_view text) { return TomlFlattener(text).read(); }

}  // namespace offramp
