#include "targets/environment.h"

#include <algorithm>
#include <format>
#include <functional>

#include "util/text.h"

namespace offramp {

const Rule kEnvironmentRule({
    .id = "environment-variable",
    .title = "A CUDA or NCCL environment variable",
    .reason = "The target ignores these without a word, so a job can take the wrong cards or network interface.",
    .example = "import os\nos.environ[\"CUDA_VISIBLE_DEVICES\"] = \"0,1\"\n",
    .source = "torch-npu,cann,gaudi-bridge,gaudi-docs",
});

namespace {

using VariableAction = VariableVerdict::Action;

// Empty unless every comma-separated item is a small number.
std::vector<int> listed_numbers(std::string_view value) {
  std::vector<int> numbers;
  for (const std::string_view item : split(value, ',')) {
    if (!is_digits(item) || item.size() > 6) return {};
    numbers.push_back(std::stoi(std::string(item)));
  }
  return numbers;
}

bool options_carry_over(const Row& row, std::string_view value) {
  std::vector<std::string_view> keys;
  for (const std::string_view option : split(value, ',')) keys.push_back(trim(split(option, ':').front()));
  const auto set_among = [&](std::string_view column) {
    return std::ranges::count_if(keys, [&](std::string_view key) { return row.lists(column, key); });
  };
  const bool clash = value.contains("expandable_segments:True") && set_among("not_expandable") > 0;
  return set_among("allowed") == std::ssize(keys) && !clash;
}

bool value_carries_over(const Row& row, std::optional<std::string_view> value) {
  const std::string_view check = row["check"];
  if (check.empty()) return true;
  // A list of cards is nearly always computed, and ignoring it does more harm than a list that the target refuses.
  if (!value) return check.ends_with("cards");
  if (check == "options") return options_carry_over(row, *value);
  const std::vector<int> numbers = listed_numbers(*value);
  if (numbers.empty()) return false;
  if (check == "ascending_cards") {
    return std::adjacent_find(numbers.begin(), numbers.end(), std::greater_equal<>()) == numbers.end();
  }
  const std::vector<int> range = listed_numbers(row["allowed"]);
  const auto in_range = [&](int number) { return number >= range.front() && number <= range.back(); };
  return (check == "cards" || numbers.size() == 1) && std::ranges::all_of(numbers, in_range);
}

const Row* find_variable(const Table& variables, std::string_view name) {
  if (const Row* row = variables.find(name)) return row;
  for (const Row& row : variables.rows()) {
    if (row.key().ends_with('*') && name.starts_with(row.key().substr(0, row.key().size() - 1))) return &row;
  }
  return nullptr;
}

VariableVerdict judge_for_vendor(std::string_view name, std::optional<std::string_view> value, const Target& target) {
  const Row* found = find_variable(target.data("environment"), name);
  if (found == nullptr) return {};
  const Row& row = *found;
  const std::string_view counterpart = row["counterpart"];
  const std::string note = row["note"].empty() ? "" : std::format(" {}", row["note"]);
  VariableVerdict verdict{.action = VariableAction::Report,
                          .level = row["numerics"] == "yes" ? Level::Review : Level::Advice,
                          .message = std::format("{} has no effect on {}", name, target.title()),
                          .guessed = row.key().ends_with('*') && !row.key().contains("NCCL")};
  if (counterpart.empty()) {
    verdict.remedy = note.empty() ? "Remove it, unless your own code reads it." : row["note"];
  } else if (row["relation"] == "related") {
    verdict.remedy = std::format("The nearest setting is {}; do not copy the value.{}", counterpart, note);
  } else if (value_carries_over(row, value)) {
    return {.action = VariableAction::Rename,
            .name = std::string(counterpart),
            .message = std::format("{} is {} on {}", name, counterpart, target.title()),
            .remedy = std::format("Use {}.{}", counterpart, note)};
  } else {
    const bool picks_cards = row["check"].ends_with("cards") && !one_of(value.value_or(""), {"", "-1"});
    verdict.level = picks_cards ? Level::Manual : Level::Review;
    verdict.message += value ? std::format(", and `{}` is no value for {}", *value, counterpart)
                             : std::format(", and {} takes only some of its values", counterpart);
    verdict.remedy = std::format("Set {} yourself.{}", counterpart, note);
  }
  return verdict;
}

}  // namespace

VariableVerdict judge_variable(std::string_view name, std::optional<std::string_view> value, const Target& target) {
  if (target.vendor != Vendor::Portable) return judge_for_vendor(name, value, target);
  VariableVerdict verdict{.level = Level::Advice};
  std::vector<std::string> remedies;
  for (const Target& member : target.members) {
    const VariableVerdict own = judge_for_vendor(name, value, member);
    if (own.action == VariableAction::Keep) continue;
    verdict.action = VariableAction::Report;
    verdict.guessed = own.guessed;
    if (own.level != Level::Advice) verdict.level = Level::Review;
    if (own.action == VariableAction::Rename) {
      if (verdict.companions.empty() || verdict.companions.back() != own.name) verdict.companions.push_back(own.name);
      remedies.push_back(std::format("For {}, also set {}.", member.title(), own.name));
    } else if (own.level != Level::Advice) {
      remedies.push_back(std::format("For {}: {}", member.title(), own.remedy));
    }
  }
  verdict.message = std::format("{} acts on CUDA alone", name);
  verdict.remedy = remedies.empty() ? "Keep it for CUDA; the other devices ignore it." : join(remedies, " ");
  return verdict;
}

}  // namespace offramp
