// The command that makes torchrun, mpirun or srun start a launcher for each rank.
#pragma once

#include <string>
#include <vector>

#include "cluster/placement.h"

namespace offramp {

// Throws Error.
std::vector<std::string> engine_command(const Launch& request, const std::vector<Machine>& machines);

// What --dry-run prints: that command, or for Slurm a batch script that holds it.
std::string engine_script(const Launch& request, const std::vector<Machine>& machines);

// Undoes the encoding that takes a command past an engine which would read some of its words.
std::vector<std::string> decoded_command(const std::vector<std::string>& words);

}  // namespace offramp
