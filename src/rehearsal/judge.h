// Turns a rehearsal's raw events into findings and a summary.
#pragma once

#include "rehearsal/run.h"

namespace offramp {

Report judge(const Run& run);

// A finding that one kind of event always gives. The texts may use {subject}, {detail}, {chip}, {device} and {torch}.
struct EventRule {
  const char* kind;
  const Rule& rule;
  Level level;
  const char* message;
  const char* remedy;
  const char* unless_in = nullptr;  // a library file in which it is harmless
};

void apply_event_rules(const Run& run, RunFindings& findings, std::initializer_list<EventRule> rules);

// One for each file of rules.
void judge_failures(const Run& run, RunFindings& findings);
void judge_leftovers(const Run& run, RunFindings& findings);
void judge_operators(const Run& run, RunFindings& findings);
void judge_speed(const Run& run, RunFindings& findings);
void judge_ranks(const Run& run, RunFindings& findings);
void judge_bridge(const Run& run, RunFindings& findings);
void judge_tensorflow(const Run& run, RunFindings& findings);
void judge_coverage(const Run& run, RunFindings& findings);

// Whether lower-case source text names the target's device, backend or package.
bool names_target(std::string_view text, const Target& target);

void summarise(const Run& run, Report& report);
void summarise_tensorflow(const Run& run, Report& report);

}  // namespace offramp
