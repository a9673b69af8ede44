#pragma once

#include <string>

#include "targets/target.h"

namespace offramp {

// The vendor tables, narrowed to one chip, release and mode, for src/device/chip.cpp. Lines of tab-separated cells:
//   missing-dtypes  DTYPES
//   autocast  NAME  POLICY
//   operator  NAME  STATUS  STATUS_WITH_JIT  STATUS_WHEN_SPARSE  DTYPES  UNLISTED
std::string chip_facts(const Target& target);

}  // namespace offramp
