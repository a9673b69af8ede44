// What the rules for hand-written kernels share.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

extern const Rule kCudaKernel, kCudaExtension, kKernelCall;

// The way out of a CUDA kernel, on this target.
std::string kernel_remedy(const Target& target);

}  // namespace offramp
