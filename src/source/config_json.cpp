#include <nlohmann/json.hpp>
#include <sstream>

#include "source/config.h"

namespace offramp {
namespace {

// Python writes NaN and Infinity, which JSON lacks. The parser sees numbers of the same length in their place.
std::string with_finite_numbers(std::string_view text) {
  std::string json(text);
  if (!text.contains("NaN") && !text.contains("Infinity")) return json;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      for (const std::string_view word : {"NaN", "Infinity"}) {
        if (text.substr(at).starts_with(word)) json.replace(at, word.size(), word.size(), '1');
      }
    }
  }
  return json;
}

// The parser gives no positions, but it reads a stream, which has one.
class JsonFlattener final : public nlohmann::json_sax<nlohmann::json> {
 public:
  JsonFlattener(std::string_view text, const std::function<void(const ConfigValue&)>& visit, bool containers)
      : text_(text), stream_(with_finite_numbers(text)), visit_(visit), containers_(containers) {}

  void read() {
    nlohmann::json::sax_parse(stream_, this, nlohmann::json::input_format_t::json, true, /*ignore_comments=*/true);
  }

  bool null() override { return literal(); }
  bool boolean(bool) override { return literal(); }
  bool number_integer(number_integer_t) override { return literal(); }
  bool number_unsigned(number_unsigned_t) override { return literal(); }
  bool number_float(number_float_t, const string_t&) override { return literal(); }
  bool binary(binary_t&) override { return false; }
  bool string(string_t& text) override { return add(text, string_start(), position() - 1); }
  bool start_object(size_t) override { return open({}); }
  bool start_array(size_t) override { return open({.index = 0}); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& key) override {
    value_.path.back() = {.key = key, .offset = string_start()};
    return true;
  }

  bool parse_error(size_t offset, const std::string&, const nlohmann::json::exception&) override {
    throw ConfigError("not valid JSON", std::min(offset - 1, text_.size()));
  }

 private:
  uint32_t position() { return stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in); }

  // Inside a string every quote follows a backslash, and the opening one never does.
  uint32_t string_start() {
    size_t quote = text_.rfind('"', position() - 2);
    while (quote > 0 && text_[quote - 1] == '\\') quote = text_.rfind('"', quote - 1);
    return quote + 1;
  }

  // To find a number's end the parser has read one character more.
  bool literal() {
    constexpr std::string_view kBetween = " \t\r\n,:[]{}/";
    const size_t end = text_.find_last_not_of(kBetween, position() - 1) + 1;
    const size_t begin = text_.find_last_of(kBetween, end - 1) + 1;
    return add(std::string(text_.substr(begin, end - begin)), begin, end);
  }

  void show(std::string text, uint32_t begin, uint32_t end) {
    value_.text = std::move(text);
    value_.begin = begin;
    value_.end = end;
    visit_(value_);
  }

  bool add(std::string text, uint32_t begin, uint32_t end) {
    show(std::move(text), begin, end);
    return advance();
  }

  bool open(ConfigStep step) {
    if (containers_) show(step.is_item() ? "[" : "{", position() - 1, position());
    value_.path.push_back(std::move(step));
    check_config_depth(value_.path, position());
    return true;
  }

  bool close() {
    value_.path.pop_back();
    return advance();
  }

  bool advance() {
    if (!value_.path.empty() && value_.path.back().is_item()) ++value_.path.back().index;
    return true;
  }

  std::string_view text_;
  std::istringstream stream_;
  const std::function<void(const ConfigValue&)>& visit_;
  bool containers_;
  ConfigValue value_;
};

}  // namespace

void visit_json(std::string_view text, const std::function<void(const ConfigValue&)>& visit, bool containers) {
  JsonFlattener(text, visit, containers).read();
}

std::vector<ConfigValue> read_json(std::string_view text) {
  std::vector<ConfigValue> values;
  visit_json(text, [&](const ConfigValue& value) { values.push_back(value); });
  return values;
}

}  // namespace offramp
