#include "cluster/rank_variables.h"

#include <sched.h>

#include <algorithm>
#include <format>
#include <map>

#include "cluster/addresses.h"
#include "cluster/devices.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/files.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

using LaunchFacts = std::map<std::string_view, std::string>;

// --framework, or else what a script in the command speaks of; empty if that is not clear.
std::string likely_framework(const Launch& request) {
  if (!request.framework.empty()) return request.framework;
  for (const std::string& word : request.command) {
    std::error_code unreadable;
    if (!word.ends_with(".py") || !std::filesystem::is_regular_file(word, unreadable)) continue;
    const std::string script = read_file(word, 1 << 20);
    const auto imports = [&](const std::string& name) {
      return script.contains("import " + name) || script.contains("from " + name);
    };
    if (imports("torch") != imports("tensorflow")) return imports("torch") ? "pytorch" : "tensorflow";
  }
  return "";
}

int master_port(const Launch& request, const Placement& placement) {
  if (const int chosen = chosen_master_port(request); chosen != 0) return chosen;
  if (static_cast<int>(placement.slots.size()) == placement.size) return free_port();
  if (!placement.engine || placement.engine->job.empty()) return kUsualMasterPort;
  // Every launcher of a job must find the same port, and two jobs on a machine should not.
  constexpr unsigned kFirst = 20000, kCount = 9000;
  unsigned sum = 0;
  for (const unsigned char c : placement.engine->job) sum = (sum * 131 + c) % kCount;
  return static_cast<int>(kFirst + sum);
}

std::string meeting_address(const Launch& request, const Placement& placement) {
  if (in_rehearsal()) return kLoopback;
  // torchrun's agent is listening there already.
  const bool follows_torchrun = placement.engine && placement.engine->engine == "torchrun";
  const bool is_told =
      !request.master_address.empty() || (follows_torchrun && !from_environment("MASTER_ADDR").empty());
  if (placement.is_one_machine() && !is_told) return kLoopback;
  const bool may_be_alone = placement.local_size == 0 && placement.slots[0].rank == placement.slots[0].local_rank;
  return master_address(request, placement.first_host.empty() && may_be_alone ? kLoopback : placement.first_host);
}

std::string job_name(int port) {
  const std::string given = from_environment("JOB_ID");
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  if (!std::ranges::all_of(given, fits)) {
    throw Error(std::format("JOB_ID={} may hold only letters, digits, - and _", given));
  }
  return given.empty() ? std::to_string(port) : given;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

// Whether TensorFlow's ranks find each other through the CM_* variables. Names are looked up only if it will be used.
bool uses_chief(const Launch& request, const Placement& placement) {
  if (!request.rank_table.empty() || placement.size == 1 || request.framework == "pytorch") return false;
  const ServerLimits limits(request.target.chip->key());
  if (limits.facts["chief"] == "yes") return placement.is_one_machine() || likely_framework(request) == "tensorflow";
  if (request.framework == "tensorflow") throw Error(std::format("TensorFlow on {} needs --rank-table", limits.title));
  return false;
}

std::set<std::string_view> sets_in_use(const Launch& request, bool chief) {
  std::set<std::string_view> sets = {"all", "default"};
  if (request.framework != "tensorflow") sets.insert("torch");
  if (request.framework != "pytorch") sets.insert({"tensorflow", chief ? "chief" : "ranked"});
  if (!request.rank_table.empty()) sets.insert("table");
  return sets;
}

LaunchFacts job_facts(const Launch& request, const Placement& placement, bool chief) {
  const auto if_known = [](int value, int least) { return value >= least ? std::to_string(value) : ""; };
  const int port = master_port(request, placement);
  LaunchFacts facts = {
      {"size", std::to_string(placement.size)},
      {"local_size", if_known(placement.local_size, 1)},
      {"machine", if_known(placement.machine, 0)},
      {"master_port", std::to_string(port)},
      {"lazy", request.choice.mode.empty()         ? ""
               : request.target.mode == Mode::Lazy ? "1"
                                                   : "0"},
      {"threads", placement.local_size > 1 ? std::to_string(std::max(1, usable_cores() / placement.local_size)) : ""},
  };
  if (request.target.vendor == Vendor::Ascend) facts["job"] = job_name(port);
  // torch_npu refuses a link.
  if (!request.rank_table.empty()) facts["table"] = std::filesystem::canonical(request.rank_table);
  if (chief || request.framework != "tensorflow") facts["master_address"] = meeting_address(request, placement);
  if (chief) {
    const int last = std::stoi(installation_fact("ascend.last_chief_port"));
    facts["chief_port"] = std::to_string(std::min(port + 1, last));
    facts["chief_address"] = resolved_address(facts["master_address"]);
    facts["own_address"] = own_address_towards(facts["chief_address"]);
  }
  return facts;
}

// A PyTorch script takes device LOCAL_RANK, so it must see only the table's devices. TensorFlow takes the table's ids.
bool hides_other_devices(const Launch& request, const Placement& placement) {
  const std::set<int>& devices = placement.devices;
  if (devices.empty() || *devices.rbegin() + 1 == static_cast<int>(devices.size())) return false;
  const std::string framework = likely_framework(request);
  if (framework.empty() && placement.slots.front().local_rank == 0) {
    write_stream(stderr, std::format("offramp: if this is PyTorch, add --framework pytorch, so that LOCAL_RANK counts "
                                     "within the table's devices {}\n",
                                     device_list_text(devices)));
  }
  return framework == "pytorch";
}

// The card of a Gaudi rank. A lone rank keeps the user's choice, or takes the first free card.
std::string module_id(const Placement& placement, const Slot& slot, const std::optional<std::vector<int>>& visible) {
  if (visible) return std::to_string(visible->at(slot.local_rank));
  return placement.size == 1 ? from_environment("HLS_MODULE_ID") : std::to_string(slot.local_rank);
}

}  // namespace

bool in_rehearsal() { return !from_environment("OFFRAMP_REHEARSAL").empty(); }

std::string master_address(const Launch& request, const std::string& first_host) {
  for (const std::string& address : {request.master_address, from_environment("MASTER_ADDR"), first_host}) {
    if (is_host_name(address)) return address;
    if (!address.empty()) throw Error(std::format("\"{}\" is not a host; give rank 0's with --master-addr", address));
  }
  throw Error("the job spans several machines: give the address of rank 0 with --master-addr");
}

int chosen_master_port(const Launch& request) {
  const std::string given = from_environment("MASTER_PORT");
  if (request.master_port != 0 || given.empty()) return request.master_port;
  const int port = whole_number(given).value_or(0);
  if (port < 1 || port > UINT16_MAX) throw Error(std::format("MASTER_PORT={} is not a port", given));
  return port;
}

std::vector<Variables> rank_variables(const Launch& request, const Placement& placement) {
  const Target& target = request.target;
  const bool chief = uses_chief(request, placement), hiding = hides_other_devices(request, placement);
  const auto sets = sets_in_use(request, chief);
  const auto visible = hiding ? std::nullopt : visible_devices(target);
  LaunchFacts facts = job_facts(request, placement, chief);
  std::vector<Variables> all;
  for (const Slot& slot : placement.slots) {
    if (visible && slot.local_rank >= static_cast<int>(visible->size())) {
      throw Error(std::format("{} leaves {}, too few for rank {}", visible_variable(target),
                              counted(std::ssize(*visible), "device"), slot.rank));
    }
    facts["rank"] = std::to_string(slot.rank);
    facts["local_rank"] = std::to_string(slot.local_rank);
    facts["device"] = std::to_string(hiding ? slot.local_rank : slot.device);
    facts["module"] = module_id(placement, slot, visible);
    Variables& variables = all.emplace_back();
    for (const Row& row : table("launch").rows()) {
      if (!row["target"].empty() && row["target"] != target.name()) continue;
      const bool is_set = !from_environment(row.key()).empty();
      const std::string value = !sets.contains(row["set"])      ? ""
                                : row["value"].starts_with('=') ? std::string(row["value"].substr(1))
                                                                : facts[row["value"]];
      if (is_set ? row["set"] != "default" : !value.empty()) variables.emplace_back(row.key(), value);
    }
    if (hiding) variables.emplace_back(visible_variable(target), device_list_text(placement.devices));
  }
  return all;
}

}  // namespace offramp
