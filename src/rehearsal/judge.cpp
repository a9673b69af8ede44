#include "rehearsal/judge.h"

#include <fmt/core.h>

namespace offramp {

void apply_event_rules(const Run& run, RunFindings& findings, std::initializer_list<EventRule> rules) {
  for (const EventRule& rule : rules) {
    for (const Event& event : run.all(rule.kind)) {
      if (rule.unless_in != nullptr && event.library.starts_with(rule.unless_in)) continue;
      const auto fill = [&](const char* text) {
        return fmt::format(fmt::runtime(text), fmt::arg("subject", event.subject), fmt::arg("detail", event.detail),
                           fmt::arg("chip", (*run.target.chip)["title"]), fmt::arg("device", run.target.device()),
                           fmt::arg("torch", run.target.torch.text()));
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
