#include "cluster/placement.h"

#include <algorithm>
#include <format>

#include "cluster/addresses.h"
#include "cluster/devices.h"
#include "cluster/rank_table.h"
#include "util/error.h"
#include "util/text.h"

namespace offramp {
namespace {

Machine table_machine(const JsonNode& server) {
  Machine machine = {.name = std::string(server.text_of("server_id"))};
  machine.address = server.find("host_ip") != nullptr ? server.text_of("host_ip") : machine.name;
  for (const JsonNode* device : server.items("device")) {
    machine.slots.push_back(
        {.rank = std::stoi(device->find("rank_id")->text), .device = std::stoi(device->find("device_id")->text)});
  }
  std::sort(machine.slots.begin(), machine.slots.end(), [](Slot a, Slot b) { return a.rank < b.rank; });
  // PyTorch scripts choose their device by the local rank.
  const std::set<int> devices = machine.devices();
  for (Slot& slot : machine.slots) slot.local_rank = std::distance(devices.begin(), devices.find(slot.device));
  return machine;
}

std::vector<Machine> table_machines(const Launch& request) {
  if (request.target.vendor != Vendor::Ascend) throw Error("--rank-table needs --to ascend; Gaudi takes -n");
  const RankTable ranks = RankTable::read(request.rank_table);
  require_sound(ranks, request.choice.chip);
  if (ranks.layout() == "groups") {
    throw Error(ranks.path + " has the old layout, which names no ranks; write a table with `offramp ranktable new`");
  }
  std::vector<Machine> machines;
  for (const JsonNode* server : ranks.root.items("server_list")) machines.push_back(table_machine(*server));
  std::sort(machines.begin(), machines.end(),
            [](const Machine& a, const Machine& b) { return a.slots.front().rank < b.slots.front().rank; });
  return machines;
}

std::vector<Machine> equal_machines(const Launch& request, int count) {
  const int most = most_ranks();
  if (int64_t{count} * request.per_machine > most) throw Error(std::format("a job has at most {} ranks", most));
  std::vector<Machine> machines(count);
  for (int index = 0; index < count; ++index) {
    Machine& machine = machines[index];
    if (!request.hosts.empty()) machine.name = machine.address = request.hosts.at(index);
    for (int local = 0; local < request.per_machine; ++local) {
      machine.slots.push_back({index * request.per_machine + local, local, local});
    }
  }
  const std::string fault = ServerLimits(request.target.chip->key()).group_fault(machines[0].devices(), count > 1);
  if (!fault.empty()) throw Error(std::format("-n {}: {}", request.per_machine, fault));
  return machines;
}

std::vector<int> machines_here(const Launch& request, const std::vector<Machine>& machines) {
  const std::set<std::string> own = request.server_id.empty() ? own_names() : std::set{lower(request.server_id)};
  const auto is_own = [&](const std::string& name) {
    return own.contains(lower(name)) || own.contains(standard_address(name));
  };
  std::vector<int> found;
  for (int index = 0; const Machine& machine : machines) {
    if (!request.server_id.empty() && machine.name == request.server_id) return {index};
    if (is_own(machine.name) || is_own(machine.address)) found.push_back(index);
    ++index;
  }
  return found;
}

Placement whole_machine(const Launch& request, const std::vector<Machine>& machines, int index) {
  const Machine& machine = machines[index];
  return {.slots = machine.slots,
          .size = rank_count(machines),
          .local_size = static_cast<int>(machine.slots.size()),
          .machine = index,
          .devices = request.rank_table.empty() ? std::set<int>() : machine.devices(),
          .first_host = machines.front().address};
}

// The engine starts one launcher for each rank, for each machine, or for the whole job.
std::optional<Placement> under_engine(const Launch& request, const std::vector<Machine>& machines,
                                      const EnginePlace& engine) {
  const bool has_table = !request.rank_table.empty();
  if (has_table && engine.size == rank_count(machines)) {
    int index = 0;
    while (machines[index].slots.back().rank < engine.rank) ++index;
    Placement placement = whole_machine(request, machines, index);
    placement.slots = {placement.slots[engine.rank - placement.slots.front().rank]};
    return placement;
  }
  const int count = request.per_machine;
  const bool one_per_machine = engine.local_size == 1 && count > 1;
  if (!has_table && !one_per_machine &&
      (count == 0 || count == engine.size || count == engine.local_size ||
       (engine.local_size == 0 && engine.size % count == 0 && engine.local_rank < count))) {
    return Placement{.slots = {{engine.rank, engine.local_rank, engine.local_rank}},
                     .size = engine.size,
                     .local_size = engine.local_size > 0 ? engine.local_size : count,
                     .machine = engine.machine,
                     .first_host = request.hosts.empty() ? "" : request.hosts.front()};
  }
  if (!engine.certain || engine.size == 1) return std::nullopt;
  if (has_table && engine.size == static_cast<int>(machines.size())) {
    const std::vector<int> here = machines_here(request, machines);
    return whole_machine(request, machines, here.size() == 1 ? here.front() : engine.rank);
  }
  if (one_per_machine && request.hosts.empty()) {
    return whole_machine(request, equal_machines(request, engine.size), engine.rank);
  }
  throw Error(std::format(
      "{} started {} processes, which does not fit {}", engine.engine, engine.size,
      has_table ? "the table's " + counted(rank_count(machines), "rank") : std::format("-n {}; leave out -n", count)));
}

}  // namespace

std::set<int> Machine::devices() const {
  std::set<int> ids;
  for (const Slot& slot : slots) ids.insert(slot.device);
  return ids;
}

std::vector<Machine> job_machines(const Launch& request) {
  if (!request.rank_table.empty()) return table_machines(request);
  if (request.per_machine == 0) return {};
  std::set<std::string> seen;
  for (const std::string& host : request.hosts) {
    if (!is_host_name(host)) throw Error(std::format("--hosts: \"{}\" is not a host name or an address", host));
    if (!seen.insert(lower(host)).second) throw Error(std::format("--hosts names {} twice", host));
  }
  return equal_machines(request, std::max({1, request.nodes, static_cast<int>(request.hosts.size())}));
}

int rank_count(const std::vector<Machine>& machines) {
  return machines.empty() ? 0 : machines.back().slots.back().rank + 1;
}

Machine folded(const std::vector<Machine>& machines) {
  Machine all;
  for (const Machine& machine : machines) {
    for (const Slot& slot : machine.slots) all.slots.push_back({slot.rank, slot.rank, slot.rank});
  }
  return all;
}

int own_machine(const Launch& request, const std::vector<Machine>& machines) {
  if (machines.size() == 1 && (request.server_id.empty() || machines.front().name.empty())) return 0;
  const std::vector<int> here = machines_here(request, machines);
  if (here.size() == 1) return here.front();
  constexpr size_t kShown = 8;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(machines.size(), kShown); ++i) names.push_back(machines[i].name);
  if (machines.size() > kShown) names.emplace_back("...");
  throw Error(std::format("{}; choose one with --server-id: {}",
                          !here.empty()               ? "several servers have a name or an address of this machine"
                          : request.server_id.empty() ? "no server has a name or an address of this machine"
                                                      : "no server is called " + request.server_id,
                          join(names, ", ")));
}

Placement place(const Launch& request, const std::vector<Machine>& machines) {
  for (const EnginePlace& engine : engine_places()) {
    if (!request.started_by.empty() && engine.engine != request.started_by) continue;
    if (std::optional<Placement> placement = under_engine(request, machines, engine)) {
      placement->engine = engine;
      if (request.rank_table.empty() && !engine.first_host.empty()) placement->first_host = engine.first_host;
      return *placement;
    }
  }
  if (!request.started_by.empty()) throw Error(request.started_by + " gave this process no rank");
  if (machines.empty()) throw Error("give -n N or --rank-table FILE, or start this under torchrun, mpirun or srun");
  return whole_machine(request, machines, own_machine(request, machines));
}

}  // namespace offramp
