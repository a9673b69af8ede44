#include "cluster/json_tree.h"

#include "report/json_value.h"
#include "source/config.h"

namespace offramp {
namespace {

Json json_of(const JsonNode& node) {
  if (node.kind == JsonNode::Kind::String) return node.text;
  if (node.kind == JsonNode::Kind::Literal) return Json::parse(node.text);
  Json value = node.kind == JsonNode::Kind::List ? Json::array() : Json::object();
  for (const JsonNode& child : node.children) {
    (value.is_array() ? value.emplace_back() : value[child.key]) = json_of(child);
  }
  return value;
}

}  // namespace

const JsonNode* JsonNode::find(std::string_view name) const {
  for (const JsonNode& child : children) {
    if (child.key == name) return &child;
  }
  return nullptr;
}

std::string_view JsonNode::text_of(std::string_view name) const {
  const JsonNode* member = find(name);
  return member == nullptr ? std::string_view() : member->text;
}

std::vector<const JsonNode*> JsonNode::items(std::string_view name) const {
  std::vector<const JsonNode*> objects;
  const JsonNode* list = find(name);
  if (list == nullptr || list->kind != Kind::List) return objects;
  for (const JsonNode& item : list->children) {
    if (item.kind == Kind::Object) objects.push_back(&item);
  }
  return objects;
}

JsonNode& JsonNode::add(Kind child_kind, std::string name) {
  return children.emplace_back(JsonNode{.kind = child_kind, .key = std::move(name)});
}

JsonNode& JsonNode::add(std::string name, std::string value) {
  return children.emplace_back(JsonNode{.kind = Kind::String, .key = std::move(name), .text = std::move(value)});
}

JsonNode parse_json_tree(std::string_view text) {
  JsonNode root;
  const auto place = [&](const ConfigValue& value) {
    JsonNode* node = &root;
    for (size_t depth = 1; depth < value.path.size(); ++depth) node = &node->children.back();
    if (!value.path.empty()) node = &node->add(JsonNode::Kind::Literal, value.path.back().key);
    const bool quoted = value.begin > 0 && text[value.begin - 1] == '"';
    node->offset = value.begin - (quoted ? 1 : 0);
    if (!quoted && (value.text == "{" || value.text == "[")) {
      node->kind = value.text == "{" ? JsonNode::Kind::Object : JsonNode::Kind::List;
    } else {
      node->kind = quoted ? JsonNode::Kind::String : JsonNode::Kind::Literal;
      node->text = value.text;
    }
  };
  visit_json(text, place, /*containers=*/true);
  return root;
}

std::string format_json_tree(const JsonNode& node) { return dump_json(json_of(node)); }

}  // namespace offramp
