// Runs every rule over a project. `scan` reports the result, and `port` also writes it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "project/tree.h"
#include "rules/recorder.h"

namespace offramp {

struct FileChange {
  std::string path;
  std::vector<Edit> edits;  // settled; empty unless CheckOptions::verify_edits was set
  bool is_new = false;
};

struct ProjectSurvey {
  ProjectTree tree;
  std::vector<Finding> findings;    // sorted
  std::vector<FileChange> changes;  // sorted by path
  std::map<std::string, int64_t> counts;
  ApiUses apis;
  // For one file: the support modules of earlier ports that lie beside it.
  std::vector<std::string> neighbours;

  [[nodiscard]] std::string ported_text(const FileChange& change) const;
  [[nodiscard]] std::string diff() const;
};

// `torch_chosen`: the user named the release. Throws Error.
ProjectSurvey survey_project(ProjectTree tree, const CheckOptions& options, bool torch_chosen);

}  // namespace offramp
