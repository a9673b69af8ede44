// A torch API's support on one chip, from the operators that it runs (data/torch/apis.tsv).
#pragma once

#include "targets/target.h"

namespace offramp {

struct ApiSupport {
  enum class Grade : uint8_t { Fine, OtherRelease, OtherDtype, Host, Missing };  // from best to worst
  Grade grade = Grade::Fine;
  const Row* op = nullptr;  // of operators.tsv: the one that decides
};

// The row of data/torch/apis.tsv, or null for an API that offramp has never heard of.
const Row* find_api(std::string_view name);

// `dtype` is that of the first input, if known.
ApiSupport api_support(const Row& api, const Target& vendor, std::string_view dtype = {});

// What follows the API's name in a sentence, such as "runs on the host (aten::mode)".
std::string describe_support(const ApiSupport& support, const Target& vendor, std::string_view dtype = {});

}  // namespace offramp
