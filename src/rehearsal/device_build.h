// Compiles src/device against the user's torch, once.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "targets/target.h"

namespace offramp {

inline constexpr TorchVersion kOldestTorch = {2, 7};

// The command that runs the C++ compiler. Throws Error.
std::vector<std::string> find_compiler();

// The library for the torch package in `torch`, from the user's cache if it is whole there. If the cache cannot be
// written, it is built in `session`. Several processes may ask at once. Throws Error.
std::filesystem::path device_library(const std::filesystem::path& torch, const std::filesystem::path& session);

}  // namespace offramp
