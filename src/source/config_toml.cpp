#define TOML_ENABLE_FORMATTERS 0
// toml++ 3.3 asserts on some invalid input, such as `[#`, just before it would report the error properly.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>

#include "source/config.h"
#include "source/lines.h"

namespace offramp {
namespace {

class TomlFlattener {
 public:
  explicit TomlFlattener(std::string_view text) : text_(text), lines_(text) {}

  std::vector<ConfigValue> read() {
    try {
      visit(toml::parse(masked_to_ascii(text_)));
    } catch (const toml::parse_error& error) {
      throw ConfigError("not valid TOML", offset(error.source().begin));
    }
    std::sort(values_.begin(), values_.end(), [](const auto& a, const auto& b) { return a.begin < b.begin; });
    return std::move(values_);
  }

 private:
  // toml++ counts lines and characters from 1.
  [[nodiscard]] uint32_t offset(const toml::source_position& position) const {
    const int line = std::clamp(static_cast<int>(position.line), 1, lines_.count());
    return std::min<size_t>(lines_.start(line) + position.column - 1, text_.size());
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
        const uint32_t at = offset(key.source().begin) + quotes_at(offset(key.source().begin));
        descend({.key = unmasked(key.str(), text_.substr(at, key.length())), .offset = at}, value);
      }
    } else if (const toml::array* items = node.as_array()) {
      for (size_t i = 0; i < items->size(); ++i) descend({.index = static_cast<int>(i)}, (*items)[i]);
    } else {
      const uint32_t quotes = quotes_at(offset(node.source().begin));
      const uint32_t begin = offset(node.source().begin) + quotes;
      const uint32_t end = std::max(begin, offset(node.source().end) - quotes);
      const std::string written(text_.substr(begin, end - begin));
      const bool escaped = node.is_string() && written.find_first_of("\\\n") != std::string::npos;
      values_.push_back({path_, escaped ? unmasked(node.as_string()->get(), written) : written, begin, end});
    }
  }

  std::string_view text_;
  Lines lines_;
  std::vector<ConfigStep> path_;
  std::vector<ConfigValue> values_;
};

}  // namespace

std::vector<ConfigValue> read_toml(std::string_view text) {
  // toml++ limits the nesting of brackets but not of dotted keys, which it walks by recursion.
  constexpr size_t kMostDotsInARow = 2000;
  for (size_t at = 0, dots = 0; at < text.size(); ++at) {
    dots = text[at] == '\n' || text[at] == ',' ? 0 : dots + (text[at] == '.' ? 1 : 0);
    if (dots > kMostDotsInARow) throw ConfigError("nested too deep", at);
  }
  return TomlFlattener(text).read();
}

}  // namespace offramp
