#include "pack/entry.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>

#include "pack/json_nodes.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

using Kind = FlatJsonNode::Kind;

constexpr int kDeepestNesting = 32;
constexpr size_t kLongestKey = 1024;

std::string node_text(const FlatJsonNode& node, int depth) {
  if (node.kind == Kind::Text || node.kind == Kind::Boolean) return std::string(node.text);
  if (node.kind == Kind::Natural) return std::to_string(node.whole);
  if (node.kind == Kind::Negative) return std::to_string(static_cast<int64_t>(node.whole));
  if (node.kind == Kind::Real) return std::format("{:.15g}", node.number);
  if (node.kind != Kind::Array || depth > kDeepestNesting) return "none";
  std::vector<std::string> items;
  for (const FlatJsonNode& item : node) items.push_back(node_text(item, depth + 1));
  return "[" + join(items, ", ") + "]";
}

bool is_tensor_node(const FlatJsonNode& node) {
  return std::ranges::all_of(std::array<std::string_view, 4>{"norm", "max", "min", "mean"}, [&](std::string_view name) {
    return std::ranges::contains(node, name, &FlatJsonNode::name);
  });
}

void read_tensor(const FlatJsonNode& node, TensorFacts& tensor) {
  for (const FlatJsonNode& value : node) {
    const std::string_view name = value.name;
    if (name == "min") tensor.min = value.number;
    if (name == "max") tensor.max = value.number;
    if (name == "mean") tensor.mean = value.number;
    if (name == "norm") tensor.norm = value.number;
    if (name == "dtype") tensor.dtype = value.text;
    if (name == "hash") tensor.hash = value.text;
    if (name == "nonfinite") tensor.nonfinite = static_cast<int64_t>(value.whole);
    if (value.kind != Kind::Array) continue;
    if (name == "shape") {
      tensor.shape = "[";
      uint64_t count = 1;
      for (const FlatJsonNode& item : value) {
        const uint64_t size = item.kind == Kind::Natural ? item.whole : 0;
        tensor.shape.append(tensor.shape.size() > 1 ? ", " : "").append(std::to_string(size));
        count *= size;
      }
      tensor.shape += ']';
      tensor.count = static_cast<int64_t>(count);
    }
    for (const FlatJsonNode& item : value) {
      if (name == "samples" && item.kind == Kind::Natural) tensor.samples.push_back(static_cast<uint32_t>(item.whole));
      if (name == "sketch" && tensor.sketch_size < tensor.sketch.size())
        tensor.sketch[tensor.sketch_size++] = item.number;
    }
  }
}

bool flatten_node(const FlatJsonNode& node, std::string key, int depth, Entry& entry) {
  if (depth > kDeepestNesting || key.size() > kLongestKey) return false;
  const auto descend = [&](std::string_view name, const FlatJsonNode& child) {
    return flatten_node(child, depth == 0 ? std::string(name) : std::format("{}.{}", key, name), depth + 1, entry);
  };
  if (node.kind == Kind::Object && depth > 0 && is_tensor_node(node)) {
    read_tensor(node, entry.tensors.emplace_back(TensorFacts{.key = std::move(key)}));
  } else if (node.kind == Kind::Object) {
    return std::ranges::all_of(node, [&](const FlatJsonNode& member) { return descend(member.name, member); });
  } else if (std::ranges::contains(node, Kind::Object, &FlatJsonNode::kind)) {
    size_t index = 0;
    return std::ranges::all_of(node, [&](const FlatJsonNode& item) { return descend(std::to_string(index++), item); });
  } else {
    entry.settings[key] = node_text(node, depth);
  }
  return true;
}

std::string json_string(std::string_view text) { return nlohmann::json(printable(text)).dump(); }

std::string json_number(double number) { return std::isfinite(number) ? std::format("{:.10g}", number) : "null"; }

std::string tensor_json(const TensorFacts& t) {
  std::vector<std::string> sketch;
  for (size_t i = 0; i < t.sketch_size; ++i) sketch.push_back(json_number(t.sketch[i]));
  return std::format(
      R"({{"dtype":{},"shape":{},"hash":{},"nonfinite":{},"min":{},"max":{},"mean":{},"norm":{},"sketch":[{}]{}}})",
      json_string(t.dtype), t.shape.empty() ? "[]" : t.shape, json_string(t.hash), t.nonfinite, json_number(t.min),
      json_number(t.max), json_number(t.mean), json_number(t.norm), join(sketch, ","),
      t.samples.empty() ? "" : std::format(R"(,"samples":{})", t.samples));
}

}  // namespace

void Entry::add(Entry other) {
  other.settings.merge(settings);
  settings = std::move(other.settings);
  std::move(other.tensors.begin(), other.tensors.end(), std::back_inserter(tensors));
}

std::string Entry::setting(const std::string& key) const {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

std::optional<Entry> parse_entry(std::string json) {
  const std::vector<FlatJsonNode> nodes = parse_json_nodes(json);
  if (nodes.empty() || nodes.front().kind != Kind::Object) return std::nullopt;
  const FlatJsonNode& root = nodes.front();
  Entry entry;
  entry.tensors.reserve(std::ranges::count(root, Kind::Object, &FlatJsonNode::kind));
  if (!flatten_node(root, "", 0, entry)) return std::nullopt;
  return entry;
}

std::string format_entry(const Entry& entry) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : entry.settings) lines.push_back(json_string(key) + ": " + json_string(value));
  for (const TensorFacts& tensor : entry.tensors) lines.push_back(json_string(tensor.key) + ": " + tensor_json(tensor));
  return "{\n" + join(lines, ",\n") + "\n}\n";
}

std::optional<double> number_in(std::string_view text) {
  double number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace offramp
