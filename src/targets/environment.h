// What a target makes of CUDA's and NCCL's environment variables: data/<vendor>/environment.tsv.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/finding.h"
#include "report/rule.h"
#include "targets/target.h"

namespace offramp {

extern const Rule kEnvironmentRule;

struct VariableVerdict {
  enum class Action : uint8_t {
    Keep,    // not CUDA's: say nothing
    Rename,  // to `name`, with the same value
    Report,  // leave it, with a finding
  };

  Action action = Action::Keep;
  std::string name;
  Level level = Level::Auto;
  std::string message;
  std::string remedy;
  // A portable port never renames. It reports, and these are the variables that would settle the finding if they
  // were set to the same value beside the original.
  std::vector<std::string> companions;
  // Known only by its prefix, so it may be the user's own.
  bool guessed = false;
};

// `value` is absent where the variable is read, or is set to something that is not a literal.
VariableVerdict judge_variable(std::string_view name, std::optional<std::string_view> value, const Target& target);

}  // namespace offramp
