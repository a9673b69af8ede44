#include "rehearsal/judge.h"

#include <format>

#include "util/text.h"

namespace offramp {
namespace {

// std::format knows its arguments only by position.
std::string numbered(std::string text) {
  int position = 0;
  for (const char* name : {"{subject}", "{detail}", "{chip}", "{device}", "{torch}"}) {
    text = replace_all(text, name, std::format("{{{}}}", position++));
  }
  return text;
}

}  // namespace

void apply_event_rules(const Run& run, RunFindings& findings, std::initializer_list<EventRule> rules) {
  const std::string chip((*run.target.chip)["title"]), device(run.target.device()), torch = run.target.torch.text();
  for (const EventRule& rule : rules) {
    for (const Event& event : run.all(rule.kind)) {
      if (rule.unless_in != nullptr && event.library.starts_with(rule.unless_in)) continue;
      const auto fill = [&](const char* text) {
        return std::vformat(numbered(text), std::make_format_args(event.subject, event.detail, chip, device, torch));
      };
      findings.add(rule.rule, rule.level, event, fill(rule.message) + times(event.count), fill(rule.remedy));
    }
  }
}

Report judge(const Run& run) {
  RunFindings findings(run);
  for (const auto part : {judge_failures, judge_leftovers, judge_operators, judge_speed, judge_ranks, judge_bridge,
                          judge_tensorflow, judge_coverage}) {
    part(run, findings);
  }
  Report report = {.command = "rehearse", .findings = findings.take()};
  summarise(run, report);
  summarise_tensorflow(run, report);
  return report;
}

}  // namespace offramp
