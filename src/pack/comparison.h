// What differs between two packs, and why. docs/compare.md gives the rules.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "pack/pack.h"

namespace offramp {

enum class Severity : uint8_t {
  None,
  Suspect,  // harmless, unless something differs that nothing else explains
  Warning,
  Error,
};

// In the order in which they come about, so the first that differs is the likely cause of the rest.
enum class Stage : uint8_t {
  Arguments,
  Seed,
  Layout,  // ranks, loaders, accumulation and precision
  LayerType,
  Layer,
  OptimizerChoice,
  Scheduler,
  Optimizer,
  Environment,
  RandomCalls,
  Observed,  // what the run did, in order of `step` and `moment`
};

enum class Moment : uint8_t { Weights, Generator, Inputs, Labels, Loaded, Loss, AfterStep };

struct Difference {
  Section section = Section::Env;
  std::string key;
  std::optional<std::string> bench, cmp;
  Severity severity = Severity::Error;
  Stage stage = Stage::Observed;
  Moment moment = Moment::AfterStep;
  int step = kEverywhere;
  std::vector<int> ranks;
  std::string label;  // a setting's name for people, or in what way a tensor differs
  // Of a tensor: the distance over the norm, and msprobe's relative differences of max, min, mean and norm.
  std::optional<double> distance;
  std::array<double, 4> relative{};
};

// A row of msprobe's sheets that list equal things too.
struct Listing {
  Section section;
  int rank, step;
  std::string key;
  std::string verdict;  // empty if equal
  std::array<double, 4> relative{};
  std::array<std::string, 4> calls;  // of a random function: the two sites, then the two counts
};

enum class Status : uint8_t { Pass, Warning, Error, Missing };
std::string_view status_name(Status status);

struct Comparison {
  struct Check {
    Status status = Status::Pass;
    std::string note;
    std::vector<Difference> differences;
  };

  std::array<Check, kSectionNames.size()> checks;
  bool passed = true;
  // Sentences, the most likely first.
  std::vector<std::string> causes, effects, warnings;
  std::vector<int> ranks;
  int last_step = 0;
  // Empty for large packs, whose sheets then list only differences.
  std::vector<Listing> listings;

  Check& check(Section section) { return checks.at(static_cast<size_t>(section)); }
  [[nodiscard]] const Check& check(Section section) const { return checks.at(static_cast<size_t>(section)); }
  [[nodiscard]] std::string headline() const;
};

// Throws Error for a damaged pack.
Comparison compare_packs(Pack& bench, Pack& cmp);

// "0-3, 7".
std::string rank_ranges(const std::vector<int>& ranks);

}  // namespace offramp
