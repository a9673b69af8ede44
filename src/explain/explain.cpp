#include "explain/explain.h"

#include <algorithm>
#include <format>

#include "explain/api_facts.h"
#include "explain/examples.h"
#include "report/rule.h"
#include "source/names.h"
#include "util/error.h"
#include "util/spelling.h"
#include "util/text.h"

namespace offramp {
namespace {

// `text` after `label`, broken into lines that all start in the same column.
std::string hanging(std::string_view label, std::string_view text) {
  constexpr size_t kWidth = 100;
  std::string lines(label);
  size_t column = label.size();
  for (const std::string_view word : split(trim(text), ' ')) {
    const bool starts_line = column == label.size();
    if (!starts_line && column + word.size() >= kWidth) {
      lines += "\n" + std::string(label.size(), ' ');
      column = label.size();
    } else if (!starts_line) {
      lines += ' ';
      ++column;
    }
    lines += word;
    column += word.size();
  }
  return lines + "\n";
}

std::string target_label(std::string_view title) { return std::format("  {:<10}", title); }

std::string source_section(const std::set<std::string>& sources) {
  std::string text = "\nSource\n";
  for (const std::string& source : sources) text += hanging("  ", source);
  return text;
}

std::string explain_rule(const Rule& rule) {
  std::string text = std::format("{}: {}\n\n{}", rule.id, rule.title, hanging("", rule.reason));
  if (!rule.example.empty()) {
    text += "\nExample\n";
    for (const std::string_view line : split(trim(rule.example), '\n')) {
      text += line.empty() ? "\n" : std::format("  {}\n", line);
    }
    const std::vector<ExampleResult> results = scan_example(rule);
    if (std::ranges::any_of(results, [](const ExampleResult& one) { return one.finding.has_value(); })) {
      text += "\nWhat a scan says of it\n";
      for (const auto& [title, flags, finding] : results) {
        text += hanging(target_label(title),
                        finding ? std::format("{}{}: {}. {}", flags.empty() ? "" : "(" + flags + ") ",
                                              level_name(finding->level), finding->message, finding->remedy)
                                : "nothing under this rule");
      }
    }
  }
  std::set<std::string> sources;
  for (const std::string_view id : split(rule.source, ',')) sources.insert(source_text(id));
  return text + source_section(sources);
}

[[noreturn]] void fail_on_topic(std::string_view topic) {
  std::vector<std::string> near, topics;
  const std::string wanted = lower(leaf_of(topic));
  for (const Rule* rule : all_rules()) {
    topics.emplace_back(rule->id);
    if (!wanted.empty() && rule->id.contains(wanted)) near.emplace_back(rule->id);
  }
  for (const std::string& api : listed_apis()) {
    topics.push_back(api);
    if (lower(leaf_of(api)) == wanted) near.push_back(api);
  }
  if (const std::string meant = likely_meant(topic, topics); near.empty() && !meant.empty()) near.push_back(meant);
  near.resize(std::min<size_t>(near.size(), 4));
  throw Error(std::format("{} is no rule or API that offramp has heard of; {}", topic,
                          near.empty() ? "`offramp explain` lists the rules" : "try " + join(near, ", ")));
}

std::string explain_api(std::string_view topic) {
  const std::string api = full_api_name(topic);
  std::string text = api + "\n\n";
  std::string example;
  std::set<std::string> sources;
  for (const char* name : {"ascend", "gaudi"}) {
    const Target vendor = Target::choose({.to = name});
    const std::vector<ApiFact> facts = api_facts(api, vendor);
    if (facts.empty()) text += hanging(target_label(vendor.title()), "has no known limit.");
    std::string replacement;
    for (const ApiFact& fact : facts) {
      text += hanging(target_label(&fact == &facts.front() ? vendor.title() : ""), fact.text);
      if (!fact.replacement.empty()) replacement = fact.replacement;
      for (const std::string_view id : fact.row->list("source")) {
        sources.insert(std::format("{} (confidence: {})", source_text(id), (*fact.row)["confidence"]));
      }
      const bool leaves_device = fact.text.starts_with("runs on the host") || fact.text.starts_with("raises");
      if (leaves_device) replacement = api + "(x.cpu(), ...).to(x.device)  # the same, in plain sight";
    }
    if (!replacement.empty()) example += target_label(vendor.title()) + replacement + "\n";
  }
  if (sources.empty()) fail_on_topic(topic);
  if (!example.empty()) text += std::format("\nExample\n{}{}\n{}", target_label("CUDA"), api, example);
  return text + source_section(sources);
}

}  // namespace

std::string list_rules() {
  std::string text;
  for (const Rule* rule : all_rules()) text += std::format("{:<28}{}\n", rule->id, rule->title);
  return text;
}

std::string explain(std::string_view topic) {
  const Rule* rule = find_rule(topic);
  return rule != nullptr ? explain_rule(*rule) : explain_api(topic);
}

}  // namespace offramp
