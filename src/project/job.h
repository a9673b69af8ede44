// `scan` and `port`, from their flags to their report.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/finding.h"
#include "rules/recorder.h"
#include "targets/target.h"

namespace offramp {

struct ProjectJob {
  std::filesystem::path input;
  bool huawei_spelling = false;  // the input came with -i
  bool distributed = false;
  std::filesystem::path main_script;  // from the project or from the working directory
  std::string model;
  TargetChoice target;
  std::vector<std::string> exclude;
  std::vector<std::string> follow;
  bool list_unknown_apis = false;
  TensorFlowChoice tensorflow = TensorFlowChoice::Detect;
  std::filesystem::path baseline;
  unsigned threads = 0;
  bool wants_diff = false;  // in Report::diff
};

struct PortOutput {
  std::filesystem::path copy;  // empty for none
  bool in_place = false;
  bool force = false;
};

// Each throws Error.
Report scan_project(const ProjectJob& job);
Report port_project(const ProjectJob& job, const PortOutput& output);

}  // namespace offramp
