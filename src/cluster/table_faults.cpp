#include "cluster/table_faults.h"

#include <algorithm>
#include <format>

#include "report/rule.h"

namespace offramp {
namespace {

const Rule kRankTableRule({
    .id = "rank-table",
    .title = "A rank table that HCCL may not take",
    .reason = "HCCL reads the table on every server at the first collective, so a fault costs a whole start of the "
              "job. `offramp ranktable check` reports it.",
    .source = "cann",
});

}  // namespace

// Children lie in the order of the text, so the way down to an offset is a search at each level.
std::string TableFaults::full_name(const JsonNode& field) const {
  constexpr size_t kLongestKey = 40;
  std::string name;
  for (const JsonNode* node = &table.root; node != &field;) {
    const auto child = std::prev(std::partition_point(node->children.begin(), node->children.end(),
                                                      [&](const JsonNode& one) { return one.offset <= field.offset; }));
    name += node->kind == JsonNode::Kind::List ? std::format("[{}]", child - node->children.begin())
                                               : (name.empty() ? "" : ".") + child->key.substr(0, kLongestKey);
    node = &*child;
  }
  return name.empty() ? "the table" : name;
}

void TableFaults::add(const JsonNode& field, std::string_view message, std::string remedy, Level level) {
  add_at(field.offset, std::format("{} {}", full_name(field), message), std::move(remedy), level);
}

void TableFaults::add_at(uint32_t offset, std::string message, std::string remedy, Level level) {
  constexpr size_t kLongestSnippet = 200, kMostFindings = 10000;
  if (findings.size() >= (level == Level::Manual ? 2 : 1) * kMostFindings) return;
  const int number = lines_.line(offset);
  const std::string_view source = lines_.text(number);
  findings.push_back({std::string(kRankTableRule.id), level, table.path, number, lines_.column(offset),
                      std::move(message), std::move(remedy),
                      std::string(source.size() <= kLongestSnippet ? source : "")});
}

void TableFaults::claim(Taken& taken, const JsonNode* field, const std::string& value, const char* remedy) {
  if (field == nullptr || value.empty()) return;
  if (const auto [first, fresh] = taken.try_emplace(value, field); !fresh) {
    add(*field, std::format("is a duplicate: {:.80} also stands on line {}", field->text, line(*first->second)),
        remedy);
  }
}

std::vector<Finding> check_rank_table(const RankTable& table, const std::string& chosen_chip) {
  TableFaults faults(table, table.chip(chosen_chip));
  check_table_fields(faults);
  check_table_relations(faults);
  sort_findings(faults.findings);
  return std::move(faults.findings);
}

}  // namespace offramp
