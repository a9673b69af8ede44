// A report in each format. Users' text stays text in all of them.
#pragma once

#include <string>

#include "report/finding.h"

namespace offramp {

// The verdict, each `manual` finding with its source line, the rest grouped by rule, and the notes.
std::string format_text(const Report& report, bool colour);
std::string format_json(const Report& report);

}  // namespace offramp
