#include "report/finding.h"

#include <algorithm>
#include <array>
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

int64_t Report::count(Level level) const {
  return std::count_if(findings.begin(), findings.end(), [&](const Finding& f) { return f.level == level; });
}

std::string Report::headline() const {
  if (!verdict.empty()) return verdict;
  const int64_t manual = count(Level::Manual);
  return manual == 0 ? "Nothing to fix by hand." : counted(manual, "thing") + " to fix.";
}

}  // namespace offramp
