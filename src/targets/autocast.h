// Where a vendor's autocast lists differ from CUDA's.
#pragma once

#include <map>

#include "targets/target.h"

namespace offramp {

// From what the vendor does otherwise, such as "lowers", to the public operators that it does it to.
std::map<std::string_view, std::vector<std::string_view>> autocast_differences(const Target& vendor);

}  // namespace offramp
