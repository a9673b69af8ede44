#include <algorithm>
#include <cmath>

#include "report/comparison.h"
#include "util/text.h"

namespace offramp {
namespace {

using SheetRow = std::vector<Sheet::Cell>;

constexpr size_t kMostSheetRows = 1'000'000;

Sheet titled_sheet(std::string_view name, std::string_view columns) {
  Sheet sheet{std::string(name), {{}}};
  for (const std::string_view column : split(columns, ',')) sheet.rows.front().emplace_back(std::string(column));
  return sheet;
}

Sheet::Cell rank_cell(const std::vector<int>& ranks) {
  return ranks.size() == 1 ? Sheet::Cell(int64_t{ranks.front()}) : Sheet::Cell(rank_ranges(ranks));
}

SheetRow tensor_row(int step, Sheet::Cell rank, std::string key, const std::string& verdict,
                    const std::array<double, 4>& relative) {
  if (key.starts_with("micro0/call0/")) key.erase(0, key.rfind('/') + 1);
  SheetRow row = {int64_t{std::max(step, 0)}, std::move(rank), std::move(key), verdict.empty()};
  if (verdict.starts_with("only in ")) row.back() = "only " + verdict.substr(8) + " have";
  for (const double share : relative)
    row.push_back(std::isfinite(share) ? Sheet::Cell(share) : Sheet::Cell(std::string()));
  return row;
}

SheetRow difference_row(const Difference& d) {
  const std::string level = d.severity == Severity::Error ? "error" : "warning";
  const std::string bench = d.bench.value_or(""), cmp = d.cmp.value_or("");
  const size_t dot = d.key.find('.');
  const std::string name = d.key.substr(dot + 1);
  switch (d.section) {
    case Section::Env:
      return {d.bench ? d.key : "only cmp has this env", d.cmp ? d.key : "only bench has this env", bench, cmp, level};
    case Section::Pip:
      return {d.key, bench, cmp, level};
    case Section::Hyperparameters:
      return {d.key.substr(0, dot),
              d.bench ? name : "Only in comparison",
              d.cmp ? name : "Only in benchmark",
              bench,
              cmp,
              std::string("pure name"),
              level};
    case Section::Random:
      return {d.key, rank_cell(d.ranks), std::string(), std::string(), bench, cmp, false};
    default:
      const bool is_setting = d.step == kEverywhere;
      return tensor_row(d.step, rank_cell(d.ranks), is_setting ? d.key + ": " + bench + " and " + cmp : d.key, d.label,
                        d.relative);
  }
}

SheetRow listing_row(const Listing& row) {
  if (row.section != Section::Random)
    return tensor_row(row.step, int64_t{row.rank}, row.key, row.verdict, row.relative);
  const auto count = [](const std::string& text) { return number_in(text).value_or(0); };
  return {row.key,
          int64_t{row.rank},
          row.calls[0],
          row.calls[1],
          count(row.calls[2]),
          count(row.calls[3]),
          row.verdict.empty()};
}

}  // namespace

std::vector<Sheet> comparison_sheets(const Comparison& comparison) {
  const std::string figures = ",equal,max_relative_diff,min_relative_diff,mean_relative_diff,norm_relative_diff";
  const std::array<std::string, kSectionNames.size()> columns = {
      "bench_env_name,cmp_env_name,bench_value,cmp_value,level",
      "package,bench version,cmp version,level",
      "step,rank,tag" + figures,
      "step,rank,weight_name" + figures,
      "file_name,bench_para,cmp_para,bench_value,cmp_value,matched_with,level",
      "op,rank,bench_stack,cmp_stack,bench_count,cmp_count,check_result"};
  std::vector<Sheet> sheets = {titled_sheet("summary", "filename,pass_check")};
  for (size_t i = 0; i < columns.size(); ++i) {
    const Comparison::Check& check = comparison.checks[i];
    sheets.front().rows.push_back({std::string(kSectionNames[i]), std::string(status_name(check.status))});
    Sheet& sheet = sheets.emplace_back(titled_sheet(kSectionNames[i], columns[i]));
    for (const Difference& d : check.differences) {
      const bool of_tensor = (d.section == Section::Weights || d.section == Section::Dataset) && d.step != kEverywhere;
      const bool listed = !comparison.listings.empty() && (of_tensor || d.key.starts_with("calls."));
      if (!listed && sheet.rows.size() < kMostSheetRows) sheet.rows.push_back(difference_row(d));
    }
    for (const Listing& row : comparison.listings) {
      if (static_cast<size_t>(row.section) == i) sheet.rows.push_back(listing_row(row));
    }
  }
  return sheets;
}

}  // namespace offramp
