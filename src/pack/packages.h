#pragma once

#include <string>
#include <string_view>

#include "pack/entry.h"

namespace offramp {

// In lower case, with `-` for `_` and `.`.
std::string package_key(std::string_view name);

// The versions in the folders of `python_path`, which has one on each line. The first of a name counts.
Facts installed_packages(std::string_view python_path);

}  // namespace offramp
