// The environment of each rank: data/launch.tsv.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cluster/placement.h"

namespace offramp {

inline constexpr int kUsualMasterPort = 29500;

// An empty value removes the variable.
using Variables = std::vector<std::pair<std::string, std::string>>;

bool in_rehearsal();

// Where rank 0 listens, for a job on several machines whose first is `first_host`. Throws Error.
std::string master_address(const Launch& request, const std::string& first_host);

// From the flag or the environment; 0 if neither gives one. Throws Error.
int chosen_master_port(const Launch& request);

// For each of the placement's slots. Throws Error.
std::vector<Variables> rank_variables(const Launch& request, const Placement& placement);

}  // namespace offramp
