// All that the tables say of one API, in sentences. `explain` and the support page both print these.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "targets/target.h"

namespace offramp {

struct ApiFact {
  std::string text;
  std::string replacement;  // what to write in the API's place, if there is such a thing
  const Row* row;           // for its source and confidence
  bool is_limit = true;     // false for "runs on the device"
};

// `vendor` is of one vendor. Facts that hold for only some chips or releases say so.
std::vector<ApiFact> api_facts(std::string_view api, const Target& vendor);

// The names that some table has a row for.
std::set<std::string> listed_apis();

// The usual name of what a user may type, such as `F.gelu` or `Tensor.mode`.
std::string full_api_name(std::string_view typed);

}  // namespace offramp
