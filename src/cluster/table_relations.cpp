// How the fields of a rank table fit together. A field that is faulty by itself is passed over here.

#include <format>
#include <map>

#include "cluster/addresses.h"
#include "cluster/table_faults.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

using Nodes = std::vector<const JsonNode*>;

constexpr const char* kOwnAddress = "give each device its own address from /etc/hccn.conf";

// -1 if the field is not a number. A value too large for an int stays out of every range.
int number_of(const JsonNode& object, std::string_view name) {
  const std::string_view text = object.text_of(name);
  return is_digits(text) ? whole_number(text).value_or(std::numeric_limits<int>::max()) : -1;
}

void claim_number(TableFaults& faults, TableFaults::Taken& taken, const JsonNode& object, std::string_view name,
                  const char* remedy) {
  const std::string_view text = object.text_of(name);
  if (!is_digits(text)) return;
  const std::string_view digits = text.substr(std::min(text.find_first_not_of('0'), text.size() - 1));
  faults.claim(taken, object.find(name), std::string(digits), remedy);
}

void claim_name(TableFaults& faults, TableFaults::Taken& taken, const JsonNode& object, std::string_view name) {
  faults.claim(taken, object.find(name), std::string(object.text_of(name)), "give each its own name");
}

void check_count(TableFaults& faults, const JsonNode& object, std::string_view name, size_t actual) {
  if (const int stated = number_of(object, name); stated >= 0 && static_cast<size_t>(stated) != actual) {
    faults.add(*object.find(name), std::format("is {:.80}, but the table lists {}", object.text_of(name), actual),
               std::format("write \"{}\", or list what is missing", actual));
  }
}

// Whether a server can have the device.
bool check_device_id(TableFaults& faults, const JsonNode& device) {
  const ServerLimits& limits = faults.limits;
  const int id = number_of(device, "device_id");
  if (id >= limits.usual_devices) {
    const bool possible = id < limits.most_devices;
    faults.add(*device.find("device_id"),
               std::format("is {:.80}, but {} {} server has devices 0 to {}", device.text_of("device_id"),
                           possible ? "the usual" : "the largest", limits.title,
                           (possible ? limits.usual_devices : limits.most_devices) - 1),
               "use the numbers of /dev/davinci*, or name the right chip with --chip",
               possible ? Level::Review : Level::Manual);
  }
  return id >= 0 && id < limits.most_devices;
}

// `devices` are one server's, by id. The two dies of an NPU have neighbouring ids.
void check_backup(TableFaults& faults, const JsonNode& device, const std::map<int, const JsonNode*>& devices) {
  const std::string backup = standard_address(device.text_of("backup_device_ip"));
  const int twin = number_of(device, "device_id") ^ 1;
  for (const auto& [id, other] : devices) {
    const std::string address = standard_address(other->text_of("device_ip"));
    if (!backup.empty() && !address.empty() && (address == backup) != (id == twin)) {
      faults.add(*device.find("backup_device_ip"), "is not the address of the other die of the same NPU",
                 std::format("write the device_ip of device {}", twin));
    }
    if (const int port = number_of(device, "backup_device_port");
        id == twin && port >= 0 && port == number_of(*other, "device_port")) {
      faults.add(*device.find("backup_device_port"),
                 std::format("is {}, which device {} uses as its own device_port", port, id), "choose another port");
    }
  }
}

// Why every device needs an address; empty if none does.
std::string address_need(const TableFaults& faults, const Nodes& servers) {
  const size_t pods = faults.table.layout() == "1.2" ? faults.table.root.items("super_pod_list").size() : 0;
  if (faults.limits.facts["device_ip"] == "always") return std::string(faults.limits.title);
  if (pods > 1) return "a table of several super pods";
  if (pods == 1) {
    return upper(from_environment("HCCL_INTER_HCCS_DISABLE")) == "TRUE" ? "HCCL_INTER_HCCS_DISABLE=TRUE" : "";
  }
  return servers.size() > 1 ? "a table of several servers" : "";
}

void check_devices(TableFaults& faults, const Nodes& servers) {
  const std::string need = address_need(faults, servers);
  TableFaults::Taken addresses;
  for (const JsonNode* server : servers) {
    std::map<int, const JsonNode*> by_id;
    std::set<int> ids;
    TableFaults::Taken device_ids, host_ports;
    std::map<int, TableFaults::Taken> device_ports;
    for (const JsonNode* device : server->items("device")) {
      const int id = number_of(*device, "device_id");
      if (check_device_id(faults, *device) && ids.insert(id).second) by_id[id] = device;
      // Processes may share a device, and so its address, if each has a port.
      const JsonNode* first = by_id.contains(id) ? by_id[id] : device;
      const bool shares = first != device && first->find("device_port") && device->find("device_port");
      claim_number(faults, device_ports[id], *device, "device_port", "give each process on a device its own port");
      claim_number(faults, host_ports, *device, "host_port", "give each device of a server its own host_port");
      if (!shares) claim_number(faults, device_ids, *device, "device_id", "list each device of a server once");
      const std::string address = standard_address(device->text_of("device_ip"));
      if (!shares || address != standard_address(first->text_of("device_ip"))) {
        faults.claim(addresses, device->find("device_ip"), address, kOwnAddress);
      }
      if (!need.empty() && device->find("device_ip") == nullptr) {
        faults.add(*device, std::format("has no device_ip, which {} needs", need), kOwnAddress);
      }
    }
    for (const JsonNode* device : server->items("device")) check_backup(faults, *device, by_id);
    const std::string fault = faults.limits.group_fault(ids, servers.size() > 1);
    if (!fault.empty() && ids.size() == device_ids.size()) {
      faults.add(*server->find("device"), "has device_id values that the chip forbids together: " + fault,
                 "choose other devices, or name the right chip with --chip");
    }
  }
}

void check_ranks(TableFaults& faults, const Nodes& servers) {
  struct Holder {
    const JsonNode *server = nullptr, *device = nullptr;
  };
  size_t total = 0;
  for (const JsonNode* server : servers) total += server->items("device").size();
  std::vector<Holder> holders(total);
  std::vector<const JsonNode*> misplaced;
  for (const JsonNode* server : servers) {
    for (const JsonNode* device : server->items("device")) {
      const int rank = number_of(*device, "rank_id");
      if (rank < 0) continue;
      if (static_cast<size_t>(rank) < total && holders[rank].device == nullptr) {
        holders[rank] = {server, device};
      } else {
        misplaced.push_back(device);
      }
    }
  }
  // There are at least as many free ranks as misplaced devices.
  size_t missing = 0;
  for (const JsonNode* device : misplaced) {
    while (holders[missing].device != nullptr) ++missing;
    const size_t rank = number_of(*device, "rank_id");
    const std::string cause = rank < total
                                  ? std::format("is a duplicate: {} also stands on line {}", rank,
                                                faults.line(*holders[rank].device->find("rank_id")))
                                  : std::format("is {:.80}, but the ranks of {} end at {}", device->text_of("rank_id"),
                                                counted(static_cast<int64_t>(total), "device"), total - 1);
    faults.add(*device->find("rank_id"), std::format("{}, and rank {} is missing", cause, missing),
               "number the devices from 0, each rank once");
    ++missing;
  }
  std::set<const JsonNode*> begun, reported;
  const JsonNode* previous = nullptr;
  for (const auto& [server, device] : holders) {
    if (server == nullptr) continue;
    if (!begun.insert(server).second && server != previous && reported.insert(server).second) {
      faults.add(*device->find("rank_id"),
                 std::format("makes the ranks of servers {:.80} and {:.80} interleave", server->text_of("server_id"),
                             previous->text_of("server_id")),
                 "give each server one unbroken run of ranks");
    }
    previous = server;
  }
}

void check_pods(TableFaults& faults, const Nodes& servers, const TableFaults::Taken& server_ids) {
  const Nodes pods = faults.table.root.items("super_pod_list");
  if (pods.empty()) return;
  TableFaults::Taken pod_ids, members;
  std::map<std::string_view, const JsonNode*> pod_of;
  for (const JsonNode* pod : pods) {
    claim_name(faults, pod_ids, *pod, "super_pod_id");
    for (const JsonNode* member : pod->items("server_list")) {
      const std::string id(member->text_of("server_id"));
      faults.claim(members, member->find("server_id"), id, "list each server in one pod");
      pod_of.emplace(member->text_of("server_id"), pod);
      if (!id.empty() && !server_ids.contains(id)) {
        faults.add(*member->find("server_id"), std::format("is {:.80}, which the table's server_list lacks", id),
                   "name a server of that list");
      }
    }
  }
  std::map<const JsonNode*, TableFaults::Taken> super_ids;
  const JsonNode* previous = nullptr;
  for (const JsonNode* server : servers) {
    if (server->text_of("server_id").empty()) continue;
    const JsonNode& id = *server->find("server_id");
    const JsonNode* pod = pod_of[id.text];
    if (pod == nullptr) {
      faults.add(id, std::format("is {:.80}, which is in no pod of super_pod_list", id.text), "add it to its pod");
      continue;
    }
    if (pod != previous && super_ids.contains(pod)) {
      faults.add(
          id, std::format("stands apart from the other servers of super_pod_id {:.80}", pod->text_of("super_pod_id")),
          "list each pod's servers together");
    }
    previous = pod;
    TableFaults::Taken& taken = super_ids[pod];
    for (const JsonNode* device : server->items("device")) {
      claim_number(faults, taken, *device, "super_device_id", "copy the SDID from `npu-smi info -t spod-info`");
    }
  }
}

void check_groups(TableFaults& faults) {
  const Nodes groups = faults.table.root.items("group_list");
  check_count(faults, faults.table.root, "group_count", groups.size());
  TableFaults::Taken addresses;
  for (const JsonNode* group : groups) {
    TableFaults::Taken names;
    size_t devices = 0;
    for (const JsonNode* instance : group->items("instance_list")) {
      claim_name(faults, names, *instance, "pod_name");
      for (const JsonNode* device : instance->items("devices")) {
        ++devices;
        check_device_id(faults, *device);
        faults.claim(addresses, device->find("device_ip"), standard_address(device->text_of("device_ip")), kOwnAddress);
      }
    }
    check_count(faults, *group, "instance_count", group->items("instance_list").size());
    check_count(faults, *group, "device_count", devices);
  }
}

}  // namespace

void check_table_relations(TableFaults& faults) {
  if (faults.table.layout() == "groups") return check_groups(faults);
  const Nodes servers = faults.table.root.items("server_list");
  if (servers.empty()) return;
  check_count(faults, faults.table.root, "server_count", servers.size());
  TableFaults::Taken server_ids;
  for (const JsonNode* server : servers) claim_name(faults, server_ids, *server, "server_id");
  check_devices(faults, servers);
  check_ranks(faults, servers);
  if (faults.table.layout() == "1.2") check_pods(faults, servers, server_ids);
}

}  // namespace offramp
