#pragma once

#include <string_view>

namespace offramp {

// Whether `version` meets constraints as pip, Poetry or conda write them: `>=2.1,<3`, `^2.1`, `=2.1`.
// Only the leading numbers count, so `+cu121` and `.post1` do not.
bool version_meets(std::string_view version, std::string_view constraints);

}  // namespace offramp
