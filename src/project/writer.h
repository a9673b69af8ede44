// Writes a port. On any Error, nothing has changed.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "project/survey.h"

namespace offramp {

// Where the input's copy goes: a folder, or for one file its own path. Throws Error if that would lose anything.
// `output` is as the user gave it; with `is_parent`, it is the folder that takes the input's name.
std::filesystem::path choose_destination(const ProjectTree& tree, const std::filesystem::path& output, bool is_parent);

// Returns what was left out, each with the reason.
std::vector<std::string> write_copy(const ProjectSurvey& survey, const std::filesystem::path& destination);

// Without `force`, refuses to overwrite what git cannot restore.
void write_in_place(const ProjectSurvey& survey, bool force);

}  // namespace offramp
