// Code that the target never runs.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

// `x.is_cuda`, `torch.cuda.is_available()`, or a comparison with "cuda".
bool asks_for_cuda(Context& context, Node test);

// Whether `node` lies in the body of an `if` that requires such a test.
bool is_behind_cuda_test(Context& context, Node node);

// Leaves a region as it is, with a finding on each line of it that uses CUDA, other than the line of `told`.
void keep_cuda_code(Context& context, const Rule& rule, Node region, Node told);

// Whether a list, tuple, set or dictionary names the target's device or backend already.
bool lists_target(Context& context, Node collection);

}  // namespace offramp
