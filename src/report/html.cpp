#include <map>

#include "report/formats.h"
#include "report/json_value.h"
#include "report/rule.h"
#include "util/embedded.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {

std::string format_html(const Report& report) {
  // Paths, messages and remedies repeat, so a finding holds indices into one list of texts.
  Json texts = Json::array();
  std::map<std::string_view, size_t> indices;
  const auto text_index = [&](std::string_view text) {
    const auto [entry, is_new] = indices.emplace(text, texts.size());
    if (is_new) texts.push_back(printable(text));
    return entry->second;
  };
  Json findings = Json::array();
  Json rules = Json::object();
  for (const Finding& f : report.findings) {
    findings.push_back(
        Json::array({text_index(level_name(f.level)), text_index(f.rule), text_index(f.path), f.line, f.column,
                     text_index(f.message), text_index(f.remedy), text_index(trim(f.snippet))}));
    if (const Rule* rule = find_rule(f.rule); rule != nullptr && !rules.contains(f.rule)) rules[f.rule] = rule->reason;
  }
  Json page;
  page["command"] = report.command;
  page["verdict"] = printable(report.headline());
  page["notes"] = Json::array();
  for (const std::string& note : report.notes) page["notes"].push_back(printable(note));
  page["texts"] = std::move(texts);
  page["findings"] = std::move(findings);
  page["reasons"] = std::move(rules);
  page["diff"] = printable_lines(report.diff);
  return fill_page("src/report/page.html", page);
}

std::string fill_page(std::string_view page, const Json& data) {
  // With no `<` in it, the data cannot end its script element.
  return std::string(embedded("src/report/head.html")) +
         replace_all(embedded(page), "@DATA@", replace_all(dump_json(data, -1), "<", "\\u003c"));
}

}  // namespace offramp
