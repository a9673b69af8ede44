// data/<vendor>/collectives.tsv, by the names that Python code uses.
#pragma once

#include <string>

#include "targets/target.h"

namespace offramp {

// The key under which a table may list an API of torch.distributed; empty if none can.
std::string_view collective_limit_name(std::string_view api);

// The row, if the chip refuses what it names.
const Row* refused_collective(const Target& vendor, std::string_view name);

// What follows the API's name in a sentence.
std::string describe_refusal(const Row& row);

}  // namespace offramp
