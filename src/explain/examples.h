// A rule's example and sources, for people to read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/finding.h"
#include "report/rule.h"

namespace offramp {

struct ExampleResult {
  std::string title;  // of the target
  std::string flags;  // those that it takes to get the finding, if the defaults do not give it
  std::optional<Finding> finding;
};

// The file that an example is: the one that its first line names in a comment, or else a Python script.
std::string example_file_name(const Rule& rule);

// Scans the example for each target.
std::vector<ExampleResult> scan_example(const Rule& rule);

// What an id of data/sources.tsv stands for.
std::string source_text(std::string_view id);

}  // namespace offramp
