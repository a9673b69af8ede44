// Which devices of a server can work together: data/servers.tsv.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "targets/target.h"

namespace offramp {

struct ServerLimits {
  // `chip` is a key of data/chips.tsv.
  explicit ServerLimits(std::string_view chip);

  // Why these devices of one server cannot serve one job; empty if they can.
  [[nodiscard]] std::string group_fault(const std::set<int>& devices, bool in_cluster) const;

  const Row& facts;
  std::string_view title;
  int usual_devices, most_devices;
};

// The most ranks that one job can have.
int most_ranks();

// "0,1,4-7" as numbers. Throws Error, which names `origin`.
std::vector<int> device_list(std::string_view text, std::string_view origin);

// "0,1,4"
std::string device_list_text(const std::set<int>& devices);

// The variable that hides devices from a process.
std::string visible_variable(const Target& target);

// The devices that it leaves, if it is set. Throws Error for a value that the vendor's runtime does not take.
std::optional<std::vector<int>> visible_devices(const Target& target);

}  // namespace offramp
