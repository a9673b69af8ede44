// What git knows about a project's files. Paths are absolute.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace offramp {

// The work tree that holds `folder`, if any.
std::optional<std::filesystem::path> repository_of(std::filesystem::path folder);

// Files that are tracked although a pattern ignores them, and the folders that hold them.
std::set<std::filesystem::path> tracked_despite_patterns(const std::filesystem::path& repository);

// Those of `files` whose present contents git could not bring back.
std::vector<std::filesystem::path> not_restorable(const std::vector<std::filesystem::path>& files);

}  // namespace offramp
