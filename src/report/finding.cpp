#include "report/finding.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "util/text.h"

namespace offramp {

std::string_view level_name(Level level) {
  constexpr std::array<std::string_view, 4> kNames = {"manual", "auto", "review", "advice"};
  return kNames.at(static_cast<size_t>(level));
}

void sort_findings(std::vector<Finding>& findings) {
  const auto key = [](const Finding& f) { return std::tie(f.path, f.line, f.column, f.rule, f.level, f.message); };
  std::sort(findings.begin(), findings.end(), [&](const Finding& a, const Finding& b) { return key(a) < key(b); });
  const auto same = [&](const Finding& a, const Finding& b) { return key(a) == key(b); };
  findings.erase(std::unique(findings.begin(), findings.end(), same), findings.end());
}

void merge_causes(std::vector<Finding>& findings) {
  std::map<std::pair<std::string, std::string>, std::pair<size_t, int64_t>> causes;  // the first, and how many more
  std::vector<Finding> kept;
  for (Finding& finding : findings) {
    if (!finding.cause.empty()) {
      const auto [entry, fresh] = causes.try_emplace({finding.rule, finding.cause}, kept.size(), 0);
      entry->second.second += fresh ? 0 : 1;
      if (!fresh) continue;
    }
    kept.push_back(std::move(finding));
  }
  for (const auto& [cause, tally] : causes) {
    const auto [first, more] = tally;
    if (more > 0) kept[first].remedy += " The same holds in " + counted(more, "more place") + ".";
  }
  findings = std::move(kept);
}

int64_t Report::count(Level level) const {
  return std::ranges::count_if(findings, [&](const Finding& f) { return f.level == level; });
}

std::string Report::headline() const {
  if (!verdict.empty()) return verdict;
  const int64_t manual = count(Level::Manual);
  return manual == 0 ? "Nothing to fix by hand." : counted(manual, "thing") + " to fix.";
}

}  // namespace offramp
