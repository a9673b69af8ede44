#include "pack/entry.h"

#include <fmt/format.h>
#include <rapidjson/document.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "source/lines.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

using JsonNode = rapidjson::Value;

constexpr int kDeepestNesting = 32;
constexpr size_t kLongestKey = 1024;

std::string_view node_string(const JsonNode& node) {
  return node.IsString() ? std::string_view(node.GetString(), node.GetStringLength()) : "";
}

double node_number(const JsonNode& node) { return node.IsNumber() ? node.GetDouble() : std::nan(""); }

std::string node_text(const JsonNode& node, int depth) {
  if (node.IsString()) return std::string(node_string(node));
  if (node.IsBool()) return node.GetBool() ? "true" : "false";
  if (node.IsInt64()) return std::to_string(node.GetInt64());
  if (node.IsUint64()) return std::to_string(node.GetUint64());
  if (node.IsNumber()) return fmt::format("{:.15g}", node.GetDouble());
  if (!node.IsArray() || depth > kDeepestNesting) return "none";
  std::vector<std::string> items;
  for (const JsonNode& item : node.GetArray()) items.push_back(node_text(item, depth + 1));
  return "[" + join(items, ", ") + "]";
}

bool is_tensor_node(const JsonNode& node) {
  return node.HasMember("norm") && node.HasMember("max") && node.HasMember("min") && node.HasMember("mean");
}

void read_tensor(const JsonNode& node, TensorFacts& tensor) {
  for (const auto& member : node.GetObject()) {
    const std::string_view name = node_string(member.name);
    const JsonNode& value = member.value;
    if (name == "min") tensor.min = node_number(value);
    if (name == "max") tensor.max = node_number(value);
    if (name == "mean") tensor.mean = node_number(value);
    if (name == "norm") tensor.norm = node_number(value);
    if (name == "dtype") tensor.dtype = node_string(value);
    if (name == "hash") tensor.hash = node_string(value);
    if (name == "nonfinite" && value.IsInt64()) tensor.nonfinite = value.GetInt64();
    if (!value.IsArray()) continue;
    if (name == "shape") {
      tensor.shape = "[";
      uint64_t count = 1;
      for (const JsonNode& item : value.GetArray()) {
        const uint64_t size = item.IsUint64() ? item.GetUint64() : 0;
        tensor.shape.append(tensor.shape.size() > 1 ? ", " : "").append(fmt::format_int(size).c_str());
        count *= size;
      }
      tensor.shape += ']';
      tensor.count = static_cast<int64_t>(count);
    }
    for (const JsonNode& item : value.GetArray()) {
      if (name == "samples" && item.IsUint()) tensor.samples.push_back(item.GetUint());
      if (name == "sketch" && tensor.sketch_size < tensor.sketch.size()) {
        tensor.sketch[tensor.sketch_size++] = node_number(item);
      }
    }
  }
}

bool flatten_node(const JsonNode& node, std::string key, int depth, Entry& entry) {
  if (depth > kDeepestNesting || key.size() > kLongestKey) return false;
  const auto descend = [&](std::string_view name, const JsonNode& child) {
    return flatten_node(child, depth == 0 ? std::string(name) : fmt::format("{}.{}", key, name), depth + 1, entry);
  };
  if (node.IsObject() && depth > 0 && is_tensor_node(node)) {
    read_tensor(node, entry.tensors.emplace_back(TensorFacts{.key = std::move(key)}));
  } else if (node.IsObject()) {
    return std::all_of(node.MemberBegin(), node.MemberEnd(),
                       [&](const auto& member) { return descend(node_string(member.name), member.value); });
  } else if (node.IsArray() && std::any_of(node.Begin(), node.End(), [](const auto& n) { return n.IsObject(); })) {
    return std::all_of(node.Begin(), node.End(),
                       [&](const JsonNode& item) { return descend(std::to_string(&item - node.Begin()), item); });
  } else {
    entry.settings[key] = node_text(node, depth);
  }
  return true;
}

// printable() leaves no control character but the tab.
std::string json_string(std::string_view text) {
  return '"' + replace_all(replace_all(replace_all(printable(text), "\\", "\\\\"), "\"", "\\\""), "\t", "\\t") + '"';
}

std::string json_number(double number) { return std::isfinite(number) ? fmt::format("{:.10g}", number) : "null"; }

std::string tensor_json(const TensorFacts& t) {
  std::vector<std::string> sketch;
  for (size_t i = 0; i < t.sketch_size; ++i) sketch.push_back(json_number(t.sketch[i]));
  return fmt::format(
      R"({{"dtype":{},"shape":{},"hash":{},"nonfinite":{},"min":{},"max":{},"mean":{},"norm":{},"sketch":[{}]{}}})",
      json_string(t.dtype), t.shape.empty() ? "[]" : t.shape, json_string(t.hash), t.nonfinite, json_number(t.min),
      json_number(t.max), json_number(t.mean), json_number(t.norm), join(sketch, ","),
      t.samples.empty() ? "" : fmt::format(R"(,"samples":[{}])", fmt::join(t.samples, ",")));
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
  rapidjson::Document document;
  char* start = json.data() + (json.size() - without_bom(json).size());
  document.ParseInsitu<rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag>(start);
  if (document.HasParseError() || !document.IsObject()) return std::nullopt;
  Entry entry;
  if (document.MemberCount() > 0 && document.MemberBegin()->value.IsObject()) {
    entry.tensors.reserve(document.MemberCount());
  }
  if (!flatten_node(document, "", 0, entry)) return std::nullopt;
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
