// Where the vendors' software lives on a machine: data/installation.tsv.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "targets/target.h"

namespace offramp {

std::string installation_fact(std::string_view name);

// A fact that lists paths, with `~` as the user's home. If OFFRAMP_ROOT is set, absolute paths lie under that folder.
std::vector<std::filesystem::path> installation_paths(std::string_view name);

// The first of them that exists; empty if none does.
std::filesystem::path installed_path(std::string_view name);

// Tells the Gaudi bridge of this process's children its mode. The default, eager, yields to the user's own variable.
void export_mode(const Target& target);

}  // namespace offramp
