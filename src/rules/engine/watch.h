// In a running process, a finding counts only if its place is reached.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

// The name under which edited code in a process finds the support module. It is a built-in there.
inline constexpr std::string_view kRuntimeName = "__offramp__";

// What the code passes to the runtime's hit() for a file's finding of this number.
uint64_t site_id(std::string_view path, size_t finding);

// Makes the code at `at` call hit() first, if the last finding is one that a run reports.
void watch_last_finding(Context& context, Node at);

}  // namespace offramp
