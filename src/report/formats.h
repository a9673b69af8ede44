// A report in each format. Users' text stays text in all of them.
#pragma once

#include <string>

#include "report/finding.h"

namespace offramp {

// The verdict, each `manual` finding with its source line, the rest grouped by rule, and the notes.
std::string format_text(const Report& report, bool colour);
std::string format_json(const Report& report);
std::string format_sarif(const Report& report);
// Annotations for a GitHub workflow's log.
std::string format_github(const Report& report);
// One page that needs no other file and no network.
std::string format_html(const Report& report);

}  // namespace offramp
