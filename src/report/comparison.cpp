#include "report/comparison.h"

#include <cmath>
#include <format>

#include "report/json_value.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

void add_sentences(std::string& text, std::string_view title, const std::vector<std::string>& sentences, size_t first) {
  constexpr size_t kShown = 8;
  if (sentences.size() <= first) return;
  text += std::format("\n{}:\n", title);
  for (size_t i = first; i < std::min(sentences.size(), first + kShown); ++i)
    text += "  " + printable(sentences[i]) + "\n";
  if (sentences.size() > first + kShown) text += std::format("  and {} more\n", sentences.size() - first - kShown);
}

Json difference_json(const Difference& difference) {
  Json item;
  item["key"] = difference.key;
  item["bench"] = difference.bench ? Json(*difference.bench) : Json();
  item["cmp"] = difference.cmp ? Json(*difference.cmp) : Json();
  item["level"] = difference.severity == Severity::Error ? "error" : "warning";
  if (difference.step != kEverywhere) item["step"] = difference.step;
  if (!difference.ranks.empty()) item["ranks"] = rank_ranges(difference.ranks);
  if (difference.distance) {
    item["how"] = difference.label;
    item["distance"] = *difference.distance;
  }
  return item;
}

Json comparison_value(const Comparison& comparison) {
  Json document;
  document["verdict"] = comparison.headline();
  document["passed"] = comparison.passed;
  document["causes"] = comparison.causes;
  document["effects"] = comparison.effects;
  document["warnings"] = comparison.warnings;
  for (size_t i = 0; i < comparison.checks.size(); ++i) {
    const Comparison::Check& check = comparison.checks[i];
    Json item;
    item["name"] = kSectionNames[i];
    item["status"] = status_name(check.status);
    if (!check.note.empty()) item["note"] = check.note;
    Json& differences = item["differences"] = Json::array();
    for (const Difference& difference : check.differences) differences.push_back(difference_json(difference));
    document["checks"].push_back(std::move(item));
  }
  return document;
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  std::string text = printable(comparison.headline()) + "\n";
  add_sentences(text, "Also different", comparison.causes, 1);
  add_sentences(text, comparison.causes.size() > 1 ? "Their effects" : "Its effects", comparison.effects, 0);
  add_sentences(text, "Warnings", comparison.warnings, comparison.passed ? 1 : 0);
  text += "\n";
  for (size_t i = 0; i < comparison.checks.size(); ++i) {
    const Comparison::Check& check = comparison.checks[i];
    const std::string note =
        check.differences.empty() ? check.note : counted(std::ssize(check.differences), "difference");
    text.append(trim(std::format("{:<17}{:<9}{}", kSectionNames[i], status_name(check.status), note))).append("\n");
  }
  return text;
}

std::string comparison_json(const Comparison& comparison) { return dump_json(comparison_value(comparison)); }

std::string comparison_html(const Comparison& comparison) {
  Json page = comparison_value(comparison);
  page["ranks"] = comparison.ranks;
  page["last_step"] = comparison.last_step;
  return fill_page("src/report/comparison.html", page);
}

}  // namespace offramp
