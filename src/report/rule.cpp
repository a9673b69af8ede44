#include "report/rule.h"

#include <algorithm>

namespace offramp {
namespace {

std::vector<const Rule*>& rule_list() {
  static std::vector<const Rule*> rules;
  return rules;
}

auto rule_position(std::string_view id) {
  return std::partition_point(rule_list().begin(), rule_list().end(), [&](const Rule* rule) { return rule->id < id; });
}

}  // namespace

Rule::Rule(const RuleText& text) : RuleText(text) { rule_list().insert(rule_position(id), this); }

const std::vector<const Rule*>& all_rules() { return rule_list(); }

const Rule* find_rule(std::string_view id) {
  const auto found = rule_position(id);
  return found != rule_list().end() && (*found)->id == id ? *found : nullptr;
}

}  // namespace offramp
