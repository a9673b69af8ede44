#include "rules/engine/watch.h"

#include <format>

#include "rules/engine/fix.h"
#include "util/text.h"

namespace offramp {
namespace {

// A run reports what fails, and what it ignores or changes in meaning. Advice on speed and rounding is for scan.
bool run_reports(Context& context, const Finding& finding) {
  if (finding.level == Level::Auto) return context.project().options.count_redirects;
  if (finding.rule == "nvidia-test") return finding.level == Level::Review;
  return finding.level == Level::Manual || one_of(finding.rule, {"channels-last", "compile", "cuda-api", "cuda-library",
                                                                 "cuda-version", "data-parallel", "loader-workers"});
}

bool is_evaluated(Node node) {
  if (is_store(node) || node.enclosing(Kind::CasePattern, Kind::Type, Kind::Import, Kind::ImportFrom)) return false;
  return node.is(Kind::Attribute, Kind::Call, Kind::Comparison, Kind::Integer, Kind::Subscript) ||
         (node.is(Kind::String) && !node.parent().is(Kind::Concatenated)) ||
         (node.is(Kind::Identifier) && is_reference(node));
}

}  // namespace

uint64_t site_id(std::string_view path, size_t finding) {
  constexpr int kFindingBits = 20;
  return (std::hash<std::string_view>()(path) >> (kFindingBits + 2) << kFindingBits) + finding;
}

void watch_last_finding(Context& context, Node at) {
  const std::vector<Finding>& findings = context.recorder().outcome().findings;
  if (!context.writes_for(Destination::Process) || !run_reports(context, findings.back())) return;
  if (at.field() == Field::Attribute) at = at.parent();
  while (at.field() == Field::Object) at = at.parent();
  if (call_of(at)) at = call_of(at);
  const Node statement = statement_of(at);
  // Only a use that acts can be refused: a name may be read in an annotation or a probe.
  const bool acts = at.is(Kind::Call) || at.parent().is(Kind::Decorator) || !is_evaluated(at) ||
                    findings.back().rule == "cuda-version";
  const std::string hit =
      std::format("{}.hit({}{})", kRuntimeName, site_id(context.path(), findings.size() - 1), acts ? "" : ", False");
  Fix fix(context, at);
  if (is_evaluated(at)) {
    fix.wrap(at, std::format("({} or ", hit), ")");
  } else if (statement.is(Kind::ExpressionStatement, Kind::Import, Kind::ImportFrom) && !at.enclosing(Kind::Type) &&
             !statement.text().contains("__future__")) {
    fix.wrap(statement, hit + "; ", "");
  }
  const auto& edits = fix.edits();
  context.needs().watches.insert(context.needs().watches.end(), edits.begin(), edits.end());
}

}  // namespace offramp
