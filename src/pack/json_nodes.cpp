#include "pack/json_nodes.h"

// RapidJSON 1.1.0's document.h does not compile with current compilers. Its event reader does.
// To learn that its stack is not yet allocated, it adds to a null pointer, which Clang's sanitizer reports.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/reader.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include "source/lines.h"

namespace offramp {
namespace {

// The capitalised members are those that RapidJSON calls.
class NodeCollector {
 public:
  std::vector<FlatJsonNode> nodes;

  bool Null() { return add({FlatJsonNode::Kind::Null}); }
  bool Bool(bool value) { return add({.kind = FlatJsonNode::Kind::Boolean, .text = value ? "true" : "false"}); }
  bool Int(int value) { return Int64(value); }
  bool Uint(unsigned value) { return Uint64(value); }
  bool Int64(int64_t value) {
    return add_whole(value < 0 ? FlatJsonNode::Kind::Negative : FlatJsonNode::Kind::Natural, value);
  }
  bool Uint64(uint64_t value) { return add_whole(FlatJsonNode::Kind::Natural, value); }
  bool Double(double value) { return add({.kind = FlatJsonNode::Kind::Real, .number = value}); }
  bool RawNumber(const char* text, size_t size, bool copy) { return String(text, size, copy); }
  bool String(const char* text, size_t size, bool) {
    return add({.kind = FlatJsonNode::Kind::Text, .text = {text, size}});
  }
  bool Key(const char* text, size_t size, bool) {
    next_name_ = {text, size};
    return true;
  }
  bool StartObject() { return open(FlatJsonNode::Kind::Object); }
  bool EndObject(size_t) { return close(); }
  bool StartArray() { return open(FlatJsonNode::Kind::Array); }
  bool EndArray(size_t) { return close(); }

 private:
  bool add(const FlatJsonNode& node) {
    nodes.emplace_back(node).name = std::exchange(next_name_, {});
    return true;
  }
  bool add_whole(FlatJsonNode::Kind kind, auto value) {
    return add({.kind = kind, .number = static_cast<double>(value), .whole = static_cast<uint64_t>(value)});
  }
  bool open(FlatJsonNode::Kind kind) {
    unclosed_.push_back(nodes.size());
    return add({kind});
  }
  bool close() {
    nodes[unclosed_.back()].descendants = static_cast<uint32_t>(nodes.size() - unclosed_.back() - 1);
    unclosed_.pop_back();
    return true;
  }

  std::vector<size_t> unclosed_;
  std::string_view next_name_;
};

}  // namespace

std::vector<FlatJsonNode> parse_json_nodes(std::string& json) {
  constexpr unsigned kFlags =
      rapidjson::kParseInsituFlag | rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag;
  constexpr size_t kUsualBytesPerValue = 12;
  rapidjson::InsituStringStream stream(json.data() + (json.size() - without_bom(json).size()));
  NodeCollector collector;
  collector.nodes.reserve(json.size() / kUsualBytesPerValue);
  if (rapidjson::Reader().Parse<kFlags>(stream, collector).IsError()) return {};
  return std::move(collector.nodes);
}

}  // namespace offramp
