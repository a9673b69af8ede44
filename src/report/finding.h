// The one type of finding that scan, port and rehearsal share.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace offramp {

enum class Level : uint8_t {
  Manual,  // will fail until a person acts
  Auto,    // port rewrites it
  Review,  // runs, but results may differ
  Advice,  // speed
};

inline constexpr std::array kLevels = {Level::Manual, Level::Auto, Level::Review, Level::Advice};

std::string_view level_name(Level level);

struct Finding {
  std::string rule;
  Level level = Level::Manual;
  std::string path;
  int line = 1;
  int column = 1;
  std::string message;
  std::string remedy;
  std::string snippet;  // the source line, if known
  std::string cause;    // if set, a scan keeps only the first of a rule's findings that share it
};

// Orders by place, then rule and message, and drops repeats.
void sort_findings(std::vector<Finding>& findings);

// Of sorted findings, keeps the first for each rule and cause, and says in its remedy how many others there were.
void merge_causes(std::vector<Finding>& findings);

using SummaryValue = std::variant<int64_t, std::string, std::vector<std::string>>;

// How often each API is used, by its name, the framework release that it was looked up for, and its status there.
using ApiUses = std::map<std::array<std::string, 3>, int64_t>;

struct Report {
  std::string command;  // "scan", "port", "rehearse"
  std::vector<Finding> findings;
  // The JSON summary, beside the counts by level that every report gets.
  std::vector<std::pair<std::string, SummaryValue>> summary;
  // Sentences for people, which close the text and HTML reports.
  std::vector<std::string> notes;
  // The sentence that opens them. If empty, it counts the `manual` findings.
  std::string verdict;
  // What the port changes, as a unified diff, for the HTML report.
  std::string diff;
  ApiUses apis;  // for the workbook

  [[nodiscard]] int64_t count(Level level) const;
  [[nodiscard]] std::string headline() const;
};

}  // namespace offramp
