// Which ranks a job has, where each runs, and which of them this launcher starts.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cluster/engine_place.h"
#include "cluster/launch.h"

namespace offramp {

struct Slot {
  int rank = 0;
  int local_rank = 0;
  int device = 0;
};

struct Machine {
  std::string name;         // a server_id or a host; empty if the engine chooses it
  std::string address;      // where the others reach it
  std::vector<Slot> slots;  // in the order of rank

  [[nodiscard]] std::set<int> devices() const;
};

// The job's machines in the order of rank, from --rank-table or -n; none if neither is given. Throws Error.
std::vector<Machine> job_machines(const Launch& request);

int rank_count(const std::vector<Machine>& machines);

// One machine with all the ranks.
Machine folded(const std::vector<Machine>& machines);

// The position of this machine among them. Throws Error if that is in doubt.
int own_machine(const Launch& request, const std::vector<Machine>& machines);

struct Placement {
  std::vector<Slot> slots;  // the ranks to start
  int size = 0;
  int local_size = 0;      // 0 if unknown
  int machine = -1;        // -1 if unknown
  std::set<int> devices;   // that a table gives to this machine
  std::string first_host;  // of rank 0; empty if unknown
  std::optional<EnginePlace> engine;

  [[nodiscard]] bool is_one_machine() const { return local_size == size; }
};

// Throws Error.
Placement place(const Launch& request, const std::vector<Machine>& machines);

}  // namespace offramp
