#include "cluster/new_table.h"

#include <algorithm>
#include <format>
#include <functional>
#include <numeric>
#include <sstream>

#include "cluster/devices.h"
#include "cluster/rank_table.h"
#include "source/lines.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

struct NewServer {
  JsonNode entry;  // of server_list, with its devices in the order of rank
  std::string pod;
};

// Calls `take` with each line that is more than a comment, and its place.
void each_setting_line(const std::filesystem::path& path,
                       const std::function<void(std::string_view, std::string)>& take) {
  const std::string text = read_text_file(path, 4 * kMebibyte);
  if (text.contains('\0')) throw Error(path.string() + " is not text in UTF-8");
  const Lines lines(without_bom(text));
  for (int number = 1; number <= lines.count(); ++number) {
    const std::string_view line = trim(split(lines.text(number), '#').front());
    if (!line.empty()) take(line, std::format("{}:{}", path.string(), number));
  }
}

// The `address_N=IP` lines of hccn.conf.
std::map<int, std::string> read_device_addresses(const std::filesystem::path& path) {
  constexpr std::string_view kPrefix = "address_";
  std::map<int, std::string> addresses;
  each_setting_line(path, [&](std::string_view line, const std::string& place) {
    const auto sides = split(line, '=');
    const std::string key = lower(trim(sides.front()));
    if (!key.starts_with(kPrefix)) return;
    const auto device = whole_number(key.substr(kPrefix.size()));
    if (!device || sides.size() != 2) throw Error(place + ": expected address_N=ADDRESS");
    if (addresses.try_emplace(*device, trim(sides[1])).first->second != trim(sides[1])) {
      throw Error(std::format("{}: {} is given twice", place, key));
    }
  });
  if (addresses.empty()) throw Error(path.string() + " has no line of the form address_N=ADDRESS");
  return addresses;
}

std::string setting(const ServerDescription& server, const std::string& key) {
  return server.settings.contains(key) ? server.settings.at(key) : "";
}

std::vector<std::string> setting_list(const ServerDescription& server, const std::string& key) {
  const std::string value = setting(server, key);
  std::vector<std::string> items;
  for (const std::string_view item : split(value, ',')) items.emplace_back(trim(item));
  return value.empty() ? std::vector<std::string>() : items;
}

std::vector<int> chosen_devices(const ServerDescription& server, const std::map<int, std::string>& known) {
  constexpr int kMostSlots = 1000;
  const std::string listed = setting(server, "devices"), slots = setting(server, "slots");
  const int count =
      slots.empty() ? static_cast<int>(setting_list(server, "device_ips").size()) : whole_number(slots).value_or(0);
  if (!slots.empty() && (count < 1 || count > kMostSlots)) {
    throw Error(std::format("{}: {} is not a number of devices", server.origin, slots));
  }
  std::vector<int> devices(count);
  std::iota(devices.begin(), devices.end(), 0);
  if (!listed.empty()) devices = device_list(listed, server.origin);
  if (!slots.empty() && std::ssize(devices) != count) {
    throw Error(std::format("{}: devices {} are not {} in number", server.origin, listed, slots));
  }
  if (!devices.empty()) return devices;
  for (const auto& [device, address] : known) devices.push_back(device);
  if (devices.empty()) throw Error(server.origin + ": name the devices, their number, their addresses or an hccn.conf");
  return devices;
}

NewServer described_server(const ServerDescription& server) {
  const std::string file = setting(server, "hccn_conf");
  const auto known = file.empty() ? std::map<int, std::string>() : read_device_addresses(server.folder / file);
  const std::vector<int> devices = chosen_devices(server, known);
  const auto for_each_device = [&](const std::string& key) {
    std::vector<std::string> values = setting_list(server, key);
    if (values.empty() || values.size() == devices.size()) return values;
    throw Error(std::format("{}: {} has {} for {}", server.origin, key, counted(std::ssize(values), "value"),
                            counted(std::ssize(devices), "device")));
  };
  const auto addresses = for_each_device("device_ips"), super_ids = for_each_device("super_device_ids");
  NewServer made = {.pod = setting(server, "pod")};
  made.entry.add("server_id", server.id);
  if (const std::string host = setting(server, "host_ip"); !host.empty()) made.entry.add("host_ip", host);
  JsonNode& list = made.entry.add(JsonNode::Kind::List, "device");
  for (size_t i = 0; i < devices.size(); ++i) {
    JsonNode& device = list.add(JsonNode::Kind::Object);
    device.add("device_id", std::to_string(devices[i]));
    if (!super_ids.empty()) device.add("super_device_id", super_ids[i]);
    if (!addresses.empty()) {
      device.add("device_ip", addresses[i]);
    } else if (known.contains(devices[i])) {
      device.add("device_ip", known.at(devices[i]));
    } else if (!file.empty()) {
      throw Error(std::format("{} has no address_{}", (server.folder / file).string(), devices[i]));
    }
  }
  return made;
}

JsonNode& member(JsonNode& object, std::string_view name) {
  return *std::ranges::find_if(object.children, [&](auto& child) { return child.key == name; });
}

// The servers of a sound table and their devices, both in the order of rank.
std::vector<NewServer> table_servers(const RankTable& part) {
  std::map<std::string_view, std::string_view> pods;
  for (const JsonNode* pod : part.root.items("super_pod_list")) {
    for (const JsonNode* one : pod->items("server_list"))
      pods[one->text_of("server_id")] = pod->text_of("super_pod_id");
  }
  const auto rank = [](const JsonNode& device) { return std::stoi(device.find("rank_id")->text); };
  std::map<int, NewServer> by_rank;
  for (const JsonNode* server : part.root.items("server_list")) {
    NewServer copy = {*server, std::string(pods[server->text_of("server_id")])};
    std::vector<JsonNode>& devices = member(copy.entry, "device").children;
    std::sort(devices.begin(), devices.end(), [&](auto& a, auto& b) { return rank(a) < rank(b); });
    const int first = rank(devices.front());
    by_rank[first] = std::move(copy);
  }
  std::vector<NewServer> servers;
  servers.reserve(by_rank.size());
  for (auto& [first, server] : by_rank) servers.push_back(std::move(server));
  return servers;
}

// Brings each pod's servers together, and returns super_pod_list.
JsonNode gather_pods(std::vector<NewServer>& servers) {
  std::map<std::string, size_t> order;
  for (const NewServer& server : servers) order.try_emplace(server.pod, order.size());
  std::stable_sort(servers.begin(), servers.end(), [&](auto& a, auto& b) { return order[a.pod] < order[b.pod]; });
  JsonNode pods = {.kind = JsonNode::Kind::List, .key = "super_pod_list"};
  for (const NewServer& server : servers) {
    if (server.pod.empty()) continue;
    if (pods.children.empty() || pods.children.back().text_of("super_pod_id") != server.pod) {
      JsonNode& pod = pods.add(JsonNode::Kind::Object);
      pod.add("super_pod_id", server.pod);
      pod.add(JsonNode::Kind::List, "server_list");
    }
    JsonNode& listed = member(pods.children.back(), "server_list").add(JsonNode::Kind::Object);
    listed.add("server_id", std::string(server.entry.text_of("server_id")));
  }
  return pods;
}

std::string assemble(std::vector<NewServer> servers, std::string version, const std::string& chip) {
  JsonNode pods = gather_pods(servers), list = {.kind = JsonNode::Kind::List, .key = "server_list"};
  bool is_super_pod = !pods.children.empty();
  int rank = 0;
  for (NewServer& server : servers) {
    for (JsonNode& device : member(server.entry, "device").children) {
      std::erase_if(device.children, [](const JsonNode& field) { return field.key == "rank_id"; });
      device.add("rank_id", std::to_string(rank++));
      is_super_pod |= device.find("super_device_id") != nullptr;
    }
    list.children.push_back(std::move(server.entry));
  }
  if (version.empty()) version = is_super_pod ? "1.2" : "1.0";
  JsonNode root;
  root.add("status", "completed");
  root.add("version", version);
  root.add("server_count", std::to_string(servers.size()));
  root.children.push_back(std::move(list));
  if (!pods.children.empty()) root.children.push_back(std::move(pods));
  RankTable made = RankTable::parse("", format_json_tree(root));
  for (const Finding& finding : check_rank_table(made, chip)) {
    if (finding.level == Level::Manual) throw Error("the new table would be faulty: " + finding.message);
  }
  return std::move(made.text);
}

}  // namespace

ServerDescription ServerDescription::parse(std::string_view line, std::string origin) {
  // max_slots is Open MPI's, and means nothing here.
  const std::initializer_list<std::string_view> keys = {"slots",   "devices", "device_ips",       "hccn_conf",
                                                        "host_ip", "pod",     "super_device_ids", "max_slots"};
  ServerDescription server = {.origin = std::move(origin)};
  std::istringstream words{std::string(line)};
  words >> server.id;
  if (server.id.empty() || server.id.contains("=")) throw Error(server.origin + ": the server's name comes first");
  for (std::string word; words >> word;) {
    const size_t sign = word.find('=');
    const std::string key = replace_all(lower(word.substr(0, sign)), "-", "_");
    if (sign >= word.size() - 1 || !one_of(key, keys)) {
      throw Error(std::format("{}: {:.80} is not KEY=VALUE with a key of {}", server.origin, word, join(keys, ", ")));
    }
    if (!server.settings.try_emplace(key, word.substr(sign + 1)).second) {
      throw Error(std::format("{}: {} is given twice", server.origin, key));
    }
  }
  return server;
}

std::vector<ServerDescription> read_host_file(const std::filesystem::path& path) {
  std::vector<ServerDescription> servers;
  each_setting_line(path, [&](std::string_view line, std::string place) {
    servers.emplace_back(ServerDescription::parse(line, std::move(place))).folder = path.parent_path();
  });
  if (servers.empty()) throw Error(path.string() + " names no server");
  return servers;
}

std::string new_rank_table(const std::vector<ServerDescription>& servers, const std::string& version,
                           const std::string& chip) {
  const int most = most_ranks();
  std::vector<NewServer> made;
  for (int ranks = 0; const ServerDescription& server : servers) {
    ranks += std::ssize(member(made.emplace_back(described_server(server)).entry, "device").children);
    if (ranks > most) throw Error(std::format("{}: a job has at most {} ranks", server.origin, most));
  }
  return assemble(std::move(made), version, chip);
}

std::string merged_rank_table(const std::vector<std::string>& paths, const std::string& version,
                              const std::string& chip) {
  std::vector<NewServer> servers;
  std::string newest;
  for (const std::string& path : paths) {
    const RankTable part = RankTable::read(path);
    if (part.layout() == "groups") throw Error(path + " has the old layout, which cannot be merged");
    require_sound(part, chip);
    newest = std::max(newest, std::string(part.layout()));
    for (NewServer& server : table_servers(part)) servers.push_back(std::move(server));
  }
  return assemble(std::move(servers), version.empty() ? newest : version, chip);
}

}  // namespace offramp
