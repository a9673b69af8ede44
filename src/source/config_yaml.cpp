#include <yaml.h>

#include <algorithm>
#include <memory>

#include "source/config.h"

namespace offramp {
namespace {

// An event's range takes in any anchor, tag, quotes or block header.
ConfigValue yaml_scalar(const yaml_event_t& event, std::string_view text) {
  const auto& scalar = event.data.scalar;
  const std::string_view value(reinterpret_cast<const char*>(scalar.value), scalar.length);
  size_t begin = event.start_mark.index;
  size_t end = event.end_mark.index;
  if (scalar.style == YAML_LITERAL_SCALAR_STYLE || scalar.style == YAML_FOLDED_SCALAR_STYLE) {
    begin = std::min(text.find('\n', begin), end);
  } else if (scalar.style != YAML_PLAIN_SCALAR_STYLE) {
    begin = text.find(text[--end], begin) + 1;
  } else if (text.substr(begin, end - begin).ends_with(value)) {
    begin = end - value.size();
  }
  return {.text = std::string(value), .begin = static_cast<uint32_t>(begin), .end = static_cast<uint32_t>(end)};
}

}  // namespace

std::vector<ConfigValue> read_yaml(std::string_view text) {
  const std::string ascii = masked_to_ascii(text);
  const uint32_t shift = text.size() - ascii.size();

  yaml_parser_t parser;
  yaml_parser_initialize(&parser);
  const std::unique_ptr<yaml_parser_t, decltype(&yaml_parser_delete)> parser_owner(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(ascii.data()), ascii.size());

  std::vector<ConfigValue> values;
  std::vector<ConfigStep> path;
  std::vector<bool> awaits_key = {false};  // for the document, then for each open collection
  const auto finish_node = [&] {
    if (path.empty()) return;
    if (path.back().is_item()) {
      ++path.back().index;
    } else {
      awaits_key.back().flip();
    }
  };
  for (;;) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) throw ConfigError("not valid YAML", shift + parser.problem_mark.index);
    const std::unique_ptr<yaml_event_t, decltype(&yaml_event_delete)> event_owner(&event, yaml_event_delete);
    switch (event.type) {
      case YAML_STREAM_END_EVENT:
        return values;
      case YAML_MAPPING_START_EVENT:
      case YAML_SEQUENCE_START_EVENT:
        awaits_key.push_back(event.type == YAML_MAPPING_START_EVENT);
        path.push_back({.index = awaits_key.back() ? -1 : 0});
        check_config_depth(path, shift + event.start_mark.index);
        break;
      case YAML_MAPPING_END_EVENT:
      case YAML_SEQUENCE_END_EVENT:
        awaits_key.pop_back();
        path.pop_back();
        [[fallthrough]];
      case YAML_ALIAS_EVENT:
        finish_node();
        break;
      case YAML_SCALAR_EVENT: {
        ConfigValue scalar = yaml_scalar(event, ascii);
        scalar.text = unmasked(scalar.text, text.substr(shift + scalar.begin, scalar.end - scalar.begin));
        if (awaits_key.back()) {
          path.back() = {.key = scalar.text, .offset = shift + scalar.begin};
        } else {
          values.push_back({path, scalar.text, shift + scalar.begin, shift + scalar.end});
        }
        finish_node();
        break;
      }
      default:
        break;
    }
  }
}

}  // namespace offramp
