
#include <cctype>
#include <format>
#include <map>

#include "report/formats.h"
#include "report/json_value.h"
#include "report/rule.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string path_as_uri(std::string_view path) {
  std::string uri;
  for (const unsigned char c : path) {
    const bool plain = std::isalnum(c) != 0 || c == '/' || c == '-' || c == '.' || c == '_' || c == '~';
    uri += plain ? std::string(1, static_cast<char>(c)) : std::format("%{:02X}", c);
  }
  return uri;
}

// Brackets would start a link in a SARIF message, and braces a placeholder.
std::string sarif_message(const Finding& finding) {
  const std::string text = replace_all(std::format("{}\n{}", finding.message, finding.remedy), "](", "\\](");
  return replace_all(replace_all(text, "{", "{{"), "}", "}}");
}

Json sarif_rule(const std::string& id) {
  Json entry;
  entry["id"] = id;
  if (const Rule* rule = find_rule(id)) {
    entry["shortDescription"]["text"] = rule->title;
    entry["fullDescription"]["text"] = rule->reason;
  }
  return entry;
}

}  // namespace

std::string format_sarif(const Report& report) {
  std::map<std::string_view, size_t> rule_indices;
  Json rules = Json::array();
  Json results = Json::array();
  for (const Finding& finding : report.findings) {
    const auto [index, is_new] = rule_indices.emplace(finding.rule, rules.size());
    if (is_new) rules.push_back(sarif_rule(finding.rule));
    Json& result = results.emplace_back();
    result["ruleId"] = finding.rule;
    result["ruleIndex"] = index->second;
    result["level"] = finding.level == Level::Manual ? "error" : finding.level == Level::Advice ? "note" : "warning";
    result["message"]["text"] = sarif_message(finding);
    Json& location = result["locations"][0]["physicalLocation"];
    location["artifactLocation"]["uri"] = path_as_uri(finding.path);
    location["region"]["startLine"] = finding.line;
    location["region"]["startColumn"] = finding.column;
    result["properties"]["level"] = level_name(finding.level);
  }
  Json log;
  log["version"] = "2.1.0";
  log["$schema"] = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
  Json& run = log["runs"][0];
  Json& driver = run["tool"]["driver"];
  driver["name"] = "offramp";
  driver["version"] = OFFRAMP_VERSION;
  driver["rules"] = std::move(rules);
  run["columnKind"] = "unicodeCodePoints";
  run["results"] = std::move(results);
  run["properties"] = summary_json(report);
  return dump_json(log);
}

}  // namespace offramp
