// What python/offramp/redirect asks of the port's rules. Each answer is a list of fields that end in NUL.
#pragma once

#include <string>

#include "rules/recorder.h"

namespace offramp {

// Only PyTorch code is edited. The edited text, or nothing if it is unchanged; "unsafe" if DataLoader workers must not
// be spawned once the file has run; then the id, level, rule, line, column, message and remedy of each finding.
std::string redirected_source(const std::string& path, const std::string& source, CheckOptions options);

// Carries one environment variable over: the name to set to the same value, or nothing; then the level, rule, message
// and remedy of its finding, if it has one.
std::string redirected_variable(std::string_view name, std::string_view value, const Target& target);

}  // namespace offramp
