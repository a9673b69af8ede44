// Runs a command on simulated devices and judges what it did.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/finding.h"
#include "rules/recorder.h"

namespace offramp {

inline constexpr int kMostSimulatedDevices = 64;

struct Rehearsal {
  CheckOptions check;
  std::vector<std::string> command;
  int devices = 2;
  int64_t batches = 0, steps = 0;  // 0: no limit
};

struct RehearsalResult {
  Report report;
  int command_status = 0;
};

// Throws Error if the command cannot be rehearsed here.
RehearsalResult rehearse(const Rehearsal& rehearsal);

}  // namespace offramp
