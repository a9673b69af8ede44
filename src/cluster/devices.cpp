#include "cluster/devices.h"

#include <algorithm>
#include <cstdlib>
#include <format>

#include "targets/installation.h"
#include "util/error.h"
#include "util/text.h"

namespace offramp {
namespace {

int number_in(const Row& row, std::string_view column) { return whole_number(row[column]).value_or(0); }

}  // namespace

ServerLimits::ServerLimits(std::string_view chip)
    : facts(*table("servers").find(chip)),
      title((*table("chips").find(chip))["title"]),
      usual_devices(number_in(facts, "devices")),
      most_devices(number_in(facts, "most")) {}

std::string ServerLimits::group_fault(const std::set<int>& devices, bool in_cluster) const {
  const int count = static_cast<int>(devices.size()), ring = number_in(facts, "ring");
  if (const int most = in_cluster ? number_in(facts, "in_cluster") : most_devices; count > most) {
    return std::format("{} takes at most {} devices of {}, not {}", title, most,
                       in_cluster ? "each server in a cluster" : "a server", count);
  }
  if (count > 0 && !facts["counts"].empty() && !facts.lists("counts", std::to_string(count))) {
    return std::format("{} takes a group of {} devices, not {}", title, join(facts.list("counts"), " or "), count);
  }
  if (count > 0 && count <= ring && *devices.begin() / ring != *devices.rbegin() / ring) {
    return std::format("on {} a group of {} stays within devices 0-{} or {}-{}, and {} does not", title, count,
                       ring - 1, ring, 2 * ring - 1, device_list_text(devices));
  }
  return "";
}

int most_ranks() { return std::stoi(installation_fact("ascend.most_ranks")); }

std::vector<int> device_list(std::string_view text, std::string_view origin) {
  constexpr int kLongest = 1000;
  std::vector<int> devices;
  for (const std::string_view item : split(text, ',')) {
    const auto ends = split(trim(item), '-');
    const int first = whole_number(ends.front()).value_or(-1), last = whole_number(ends.back()).value_or(-1);
    if (ends.size() > 2 || first < 0 || last < first || devices.size() + (last - first) > kLongest) {
      throw Error(std::format("{}: {} is not a list of devices such as 0,1 or 4-7", origin, text));
    }
    for (int device = first; device <= last; ++device) devices.push_back(device);
  }
  return devices;
}

std::string device_list_text(const std::set<int>& devices) {
  std::string text;
  for (const int device : devices) text += (text.empty() ? "" : ",") + std::to_string(device);
  return text;
}

std::string visible_variable(const Target& target) {
  return installation_fact(std::format("{}.visible_variable", target.name()));
}

std::optional<std::vector<int>> visible_devices(const Target& target) {
  const std::string name = visible_variable(target);
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) return std::nullopt;
  std::vector<int> devices;
  for (const std::string_view item : split(value, ',')) devices.push_back(whole_number(trim(item)).value_or(-1));
  const std::set<int> distinct(devices.begin(), devices.end());
  const bool needs_order = target.vendor == Vendor::Ascend;
  if (distinct.contains(-1) || distinct.size() != devices.size() ||
      (needs_order && !std::is_sorted(devices.begin(), devices.end()))) {
    throw Error(std::format("{}={} is not a list of distinct device numbers{}", name, value,
                            needs_order ? " in ascending order" : ""));
  }
  return devices;
}

}  // namespace offramp
