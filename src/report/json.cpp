#include "report/formats.h"
#include "report/json_value.h"

namespace offramp {

Json summary_json(const Report& report) {
  Json summary = Json::object();
  for (const Level level : kLevels) summary[std::string(level_name(level))] = report.count(level);
  for (const auto& [key, value] : report.summary) {
    summary[key] = std::visit([](const auto& held) { return Json(held); }, value);
  }
  return summary;
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

std::string format_json(const Report& report) {
  Json findings = Json::array();
  for (const Finding& finding : report.findings) {
    Json& entry = findings.emplace_back();
    entry["rule"] = finding.rule;
    entry["level"] = level_name(finding.level);
    entry["path"] = finding.path;
    entry["line"] = finding.line;
    entry["column"] = finding.column;
    entry["message"] = finding.message;
    entry["remedy"] = finding.remedy;
  }
  Json document;
  document["findings"] = std::move(findings);
  document["summary"] = summary_json(report);
  return dump_json(document);
}

}  // namespace offramp
