#include "rules/scan/limits.h"

#include <algorithm>
#include <format>

#include "rules/scan/tensors.h"
#include "rules/torch/verdict.h"
#include "targets/cuda_api.h"

namespace offramp {

const Row* row_for(Context& context, const Table& rows, std::string_view key, const Target& target, Node call) {
  return find_row(rows, key, target, [&](std::string_view condition) {
    const std::string_view chip = target.chip != nullptr ? target.chip->key() : "";
    if (condition == "!lazy") return target.mode != Mode::Lazy;
    if (condition.starts_with('!')) return condition.substr(1) != chip;
    if (condition.starts_with("dtype=")) {
      const TensorGuess input = tensor_facts(context, first_input(context, call));
      return input.place != Place::Host && condition.ends_with(std::format("={}", input.dtype));
    }
    return condition == chip || arguments_meet(call, condition);
  });
}

Level level_of(const Row& row) {
  return *std::ranges::find_if(kLevels, [&](Level level) { return level_name(level) == row["level"]; });
}

std::string on_chip(const Target& vendor, std::string_view subject, std::string_view problem) {
  return std::format("On {}, `{}` {}", (*vendor.chip)["title"], subject, problem);
}

void report_limit(Context& context, const Rule& rule, const Table& rows, std::string_view api, Node use) {
  for (const Target* vendor : context.target().vendors()) {
    const Row* row = row_for(context, rows, api, *vendor, use.is(Kind::Call) ? use : call_of(use));
    if (row == nullptr) continue;
    std::string message = on_chip(*vendor, api, (*row)["problem"]);
    const Level level = level_of(*row);
    report_once(context, rule, level, use, level == Level::Manual ? "" : message, message,
                std::string((*row)["remedy"]));
  }
}

void report_once(Context& context, const Rule& rule, Level level, Node at, std::string cause, std::string message,
                 std::string remedy) {
  context.report(rule, level, at, std::move(message), std::move(remedy), std::move(cause));
}

bool is_whole_name(Node node) {
  return node.field() != Field::Object && (node.is(Kind::Attribute) || is_reference(node));
}

bool is_framework_name(std::string_view name) {
  return one_of(top_of(name), {"torch", "torch_npu", "habana_frameworks", "<support>"});
}

}  // namespace offramp
