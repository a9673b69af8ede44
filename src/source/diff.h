#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "source/edits.h"

namespace offramp {

// What settled edits do to a file, for `git apply` or `patch -p1`. `before` is absent for a new file.
// The edits say which lines change, so the cost is linear.
std::string unified_diff(std::string_view path, std::optional<std::string_view> before, const std::vector<Edit>& edits);

}  // namespace offramp
