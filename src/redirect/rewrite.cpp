#include "redirect/rewrite.h"

#include <format>

#include "rules/engine/watch.h"
#include "rules/python.h"
#include "targets/environment.h"

namespace offramp {
namespace {

template <class... Fields>
void append_fields(std::string& answer, const Fields&... fields) {
  ((answer += std::format("{}", fields) + '\0'), ...);
}

}  // namespace

std::string redirected_source(const std::string& path, const std::string& source, CheckOptions options) {
  for (const Rule* rule : all_rules()) {
    if (rule->id.starts_with("tf-")) options.ignored_rules.emplace_back(rule->id);
  }
  PythonOutcome result = check_python({{path, [&] { return source; }}}, options);
  const auto& [findings, edits] = result.files.front();
  std::string answer;
  append_fields(answer, edits.empty() ? "" : apply_edits(source, edits),
                result.counts["unsafe to spawn"] > 0 ? "unsafe" : "");
  for (size_t number = 0; number < findings.size(); ++number) {
    const Finding& finding = findings[number];
    append_fields(
        answer, site_id(path, number), level_name(finding.level), finding.rule, finding.line, finding.column,
        finding.message,
        finding.level == Level::Auto ? "Nothing to do; `offramp port` makes this permanent." : finding.remedy);
  }
  return answer;
}

std::string redirected_variable(std::string_view name, std::string_view value, const Target& target) {
  const VariableVerdict verdict = judge_variable(name, value, target);
  std::string answer;
  append_fields(answer, verdict.action == VariableVerdict::Action::Rename ? verdict.name : "");
  if (verdict.action != VariableVerdict::Action::Keep && !verdict.guessed) {
    append_fields(answer, level_name(verdict.level), kEnvironmentRule.id, verdict.message, verdict.remedy);
  }
  return answer;
}

}  // namespace offramp
