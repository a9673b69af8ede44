#include <format>

#include "report/formats.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string workflow_text(std::string_view text) {
  return printable(replace_all(replace_all(replace_all(text, "%", "%25"), "\r", "%0D"), "\n", "%0A"));
}

std::string workflow_property(std::string_view text) {
  return replace_all(replace_all(workflow_text(text), ":", "%3A"), ",", "%2C");
}

}  // namespace

std::string format_github(const Report& report) {
  std::string text;
  for (const Finding& finding : report.findings) {
    text += std::format("::{} file={},line={},col={},title={}::{}\n",
                        finding.level == Level::Manual   ? "error"
                        : finding.level == Level::Advice ? "notice"
                                                         : "warning",
                        workflow_property(finding.path), finding.line, finding.column,
                        workflow_property(std::format("{} ({})", finding.rule, level_name(finding.level))),
                        workflow_text(std::format("{}\n{}", finding.message, finding.remedy)));
  }
  return text;
}

}  // namespace offramp
