#include "explain/api_facts.h"

#include <format>
#include <map>
#include <optional>

#include "report/rule.h"
#include "source/names.h"
#include "targets/api_support.h"
#include "targets/autocast.h"
#include "targets/collectives.h"
#include "util/text.h"

namespace offramp {
namespace {

using Facts = std::vector<ApiFact>;

std::string spell_arguments(std::string_view list, std::string_view joiner) {
  std::vector<std::string> names;
  for (const std::string_view item : split(list, '|')) {
    if (!item.starts_with('@')) {
      names.push_back(std::format("`{}`", item));
    } else if (names.empty()) {
      names.push_back(std::format("positional argument {}", item[1] - '0' + 1));
    }
  }
  return join(names, joiner);
}

// One condition of a `when` column in words: empty if it goes without saying, nothing if it is another vendor's.
std::optional<std::string> spell_condition(std::string_view condition, const Target& vendor) {
  if (table("targets").find(condition) != nullptr) {
    return condition == vendor.name() ? std::optional<std::string>("") : std::nullopt;
  }
  const bool negated = condition.starts_with('!');
  if (const Row* chip = table("chips").find(condition.substr(negated ? 1 : 0))) {
    if ((*chip)["target"] != vendor.name()) return negated ? std::optional<std::string>("") : std::nullopt;
    return std::format("{} {}", negated ? "except on" : "on", (*chip)["title"]);
  }
  static const std::map<std::string_view, std::string_view> kWords = {{"called", ""},
                                                                      {"import", ""},
                                                                      {"lazy", "in lazy mode"},
                                                                      {"!lazy", "outside lazy mode"},
                                                                      {"statement", "where the result is unused"},
                                                                      {"resumes", "where the project loads a state"},
                                                                      {"near_device", "in code that names a device"},
                                                                      {"profiles", "where the file profiles the GPU"}};
  if (const auto words = kWords.find(condition); words != kWords.end()) return std::string(words->second);
  if (condition.starts_with("given:")) return "with " + spell_arguments(condition.substr(6), " or ");
  if (condition.starts_with("lacks:")) return "without " + spell_arguments(condition.substr(6), " and ");
  if (condition.starts_with("dtype=")) return std::format("for {}", condition.substr(6));
  return std::format("{}{}", condition.find_first_of("<>!") == 0 ? "with torch" : "if ", condition);
}

// Adds the rows for `key` up to the first that always holds, and returns whether there was one.
bool add_rows(Facts& facts, const Table& rows, std::string_view key, const Target& vendor, ApiFact (*say)(const Row&)) {
  const Row* end = rows.rows().data() + rows.rows().size();
  for (const Row* row = rows.find(key); row != nullptr && row != end && row->key() == key; ++row) {
    std::vector<std::string> conditions;
    bool applies = true;
    for (const std::string_view condition : row->list("when")) {
      const auto words = spell_condition(condition, vendor);
      applies &= words.has_value();
      if (words && !words->empty()) conditions.push_back(*words);
    }
    if (!applies) continue;
    ApiFact& fact = facts.emplace_back(say(*row));
    if (conditions.empty()) return true;
    fact.text = std::format("({}) {}", join(conditions, ", "), fact.text);
  }
  return false;
}

ApiFact say_limit(const Row& row) {
  return {std::format("{}: {}. {}", row["level"], row["problem"], row["remedy"]), "", &row};
}

ApiFact say_rule(const Row& row) {
  const Rule* rule = find_rule(row["rule"]);
  return {std::format("{}; see the rule `{}`.", rule->title, rule->id), "", &row};
}

ApiFact say_fused(const Row& row) {
  return {std::format("advice: `{}` is a fused form. {}", row["replacement"], row["note"]),
          std::string(row["replacement"]), &row};
}

ApiFact say_port(const Row& row) {
  const std::string_view action = row["action"];
  std::string to = replace_all(replace_all(row["to"], "{torch}", "torch"), "{type}", "DEVICE_TYPE");
  std::string text = action == "support"  ? std::format("auto: becomes `{}` of the support module.", to)
                     : action == "drop"   ? "auto: is removed."
                     : action == "keep"   ? "advice: has no effect."
                     : action == "manual" ? "manual: has no counterpart."
                     : action == "review" ? "review: does not act as on CUDA."
                     : to.empty()         ? "auto: is rewritten."
                                          : std::format("auto: becomes `{}`.", to);
  return {row["note"].empty() ? text : std::format("{} {}", text, row["note"]), action == "support" ? "" : to, &row};
}

void add_port_rows(Facts& facts, std::string_view api, const Target& vendor) {
  std::vector<std::string> keys = {std::string(api)};
  for (auto owner = owner_of(api); !owner.empty(); owner = owner_of(owner)) {
    keys.push_back(std::format("{}.*", owner));
    if (top_of(api) != "torch") keys.emplace_back(owner);  // a library's row covers its names
  }
  for (const std::string& key : keys) {
    if (!add_rows(facts, vendor.data("cuda-api"), key, vendor, say_port)) {
      add_rows(facts, table("torch/cuda-api"), key, vendor, say_port);
    }
    if (!facts.empty()) return;
  }
}

void add_operator_support(Facts& facts, const Row& api, const Target& vendor) {
  const ApiSupport usual = api_support(api, vendor);
  const std::string text = describe_support(usual, vendor);
  const bool is_limit = usual.grade != ApiSupport::Grade::Fine;
  if (!is_limit && usual.op == nullptr && !facts.empty()) return;
  facts.push_back({text + ".", "", usual.op != nullptr ? usual.op : &api, is_limit});
  if (usual.op == nullptr) return;
  const auto add_other = [&](std::string_view where, const Target& other) {
    const ApiSupport support = api_support(api, other);
    if (support.grade != usual.grade) {
      facts.push_back({std::format("({}) {}.", where, describe_support(support, other)), "", support.op});
    }
  };
  for (const Row& chip : table("chips").rows()) {
    Target other = vendor;
    other.chip = &chip;
    if (chip["target"] == vendor.name()) add_other(std::format("on {}", chip["title"]), other);
  }
  Target lazy = vendor;
  lazy.mode = Mode::Lazy;
  if (vendor.vendor == Vendor::Gaudi) add_other("in lazy mode", lazy);
  for (const auto& [column, words] :
       {std::pair("dtypes", "Its kernel takes"), std::pair("unlisted", "Not listed for")}) {
    if (is_limit || (*usual.op)[column].empty()) continue;
    facts.push_back({std::format("{} {}.", words, join(usual.op->list(column), ", ")), "", usual.op, false});
  }
}

}  // namespace

std::vector<ApiFact> api_facts(std::string_view api, const Target& vendor) {
  Facts facts;
  add_port_rows(facts, api, vendor);
  add_rows(facts, table("api-limits"), api, vendor, say_limit);
  add_rows(facts, table("torch/api-rules"), api, vendor, say_rule);
  add_rows(facts, table("libraries"), api, vendor, say_limit);
  const Row* kind = table("torch/tensor-kinds").find(api);
  const bool judged = kind != nullptr && add_rows(facts, table("tensor-support"), (*kind)["kind"], vendor, say_limit);
  if (const Row* row = refused_collective(vendor, collective_limit_name(api))) {
    facts.push_back({std::format("{}. In its place, {}.", describe_refusal(*row), (*row)["instead"]), "", row});
  }
  if (const Row* row = vendor.data("environment").find(api)) {
    const std::string_view counterpart = (*row)["counterpart"];
    const std::string text =
        counterpart.empty()
            ? "has no counterpart."
            : std::format("{} `{}`.", (*row)["relation"] == "rename" ? "becomes" : "is nearest to", counterpart);
    facts.push_back({std::format("{} {}", text, (*row)["note"]), std::string(counterpart), row});
  }
  if (api == "torch.autocast") {
    for (const auto& [change, operators] : autocast_differences(vendor)) {
      facts.push_back({std::format("review: unlike CUDA's, it {} {}.", change, join(operators, ", ")), "",
                       &vendor.data("autocast").rows().front()});
    }
  }
  if (const Row* known = find_api(api); known != nullptr && !judged) add_operator_support(facts, *known, vendor);
  add_rows(facts, table("fused"), api, vendor, say_fused);
  return facts;
}

std::set<std::string> listed_apis() {
  std::set<std::string> names;
  for (const char* name : {"ascend/cuda-api", "gaudi/cuda-api", "torch/cuda-api", "torch/apis", "torch/tensor-kinds",
                           "torch/api-rules", "api-limits", "libraries"}) {
    for (const Row& row : table(name).rows()) names.emplace(row.key());
  }
  for (const Row& row : table("gaudi/collectives").rows()) {
    if (upper(row.key()) == row.key()) names.insert(std::format("torch.distributed.ReduceOp.{}", row.key()));
  }
  return names;
}

std::string full_api_name(std::string_view typed) {
  if (typed.ends_with("()")) typed.remove_suffix(2);
  std::string name(typed);
  for (const auto& [brief, full] : {std::pair("F", "torch.nn.functional"), std::pair("dist", "torch.distributed"),
                                    std::pair("nn", "torch.nn"), std::pair("Tensor", "torch.Tensor")}) {
    if (top_of(typed) == brief) name.replace(0, top_of(typed).size(), full);
  }
  for (std::string_view start = name; !start.empty(); start = owner_of(start)) {
    if (const Row* alias = table("torch/aliases").find(start)) return name.replace(0, start.size(), (*alias)["usual"]);
  }
  return name;
}

}  // namespace offramp
