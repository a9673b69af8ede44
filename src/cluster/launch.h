// Starts one process per device.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "targets/target.h"

namespace offramp {

// The flags of `offramp launch`; empty or 0 if not given.
struct Launch {
  TargetChoice choice;
  Target target;
  std::vector<std::string> command;
  int per_machine = 0;
  std::filesystem::path rank_table;
  std::vector<std::string> hosts;
  int nodes = 0;
  std::string server_id;
  std::string master_address;
  int master_port = 0;
  std::string framework;
  std::string via;
  std::vector<std::string> via_arguments;
  std::filesystem::path log_folder, set_env;
  double grace_seconds = 3;
  bool dry_run = false;
  // For the launcher that `via` starts for each rank: the engine's name, and whether the command is encoded.
  std::string started_by;
  bool encoded = false;
};

// The status of the first rank that fails, or 0. Throws Error.
int launch(Launch request);

}  // namespace offramp
