// What torchrun, mpirun or srun tells a process that it has started: data/engines.tsv.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace offramp {

struct EnginePlace {
  std::string engine;
  int rank = 0, local_rank = 0, size = 1;
  int local_size = 0;    // 0 if unknown
  int machine = -1;      // -1 if unknown
  bool certain = false;  // if not, the variables may be left over from something else
  std::string job;
  std::string first_host;
};

// The places that the environment tells of, the likeliest first. Throws Error if the variables make no sense.
std::vector<EnginePlace> engine_places();

// The first host of a Slurm list such as `npu[07-09,12],login`.
std::string first_slurm_host(std::string_view hosts);

// The entry for `machine` in a Slurm list such as `8(x2),4`; 0 if there is none.
int slurm_task_count(std::string_view counts, int machine);

}  // namespace offramp
