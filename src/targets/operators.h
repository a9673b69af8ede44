// What data/<vendor>/operators.tsv says of an ATen operator on one chip.
#pragma once

#include <string_view>
#include <vector>

#include "targets/target.h"

namespace offramp {

// "native", "fallback", "missing" or "composite", for the target's chip and mode.
std::string_view operator_status(const Row& op, const Target& target);

// The status that the row gives under one condition, such as "jit" or "sparse"; empty if it gives none.
std::string_view operator_exception(const Row& op, std::string_view condition);

// The dtypes of the first input that stay on the target's chip; empty if the vendor does not say.
std::vector<std::string_view> operator_dtypes(const Row& op, const Target& target);

}  // namespace offramp
