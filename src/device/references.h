// Operators that the CPU cannot stand in for, written with ordinary tensor maths on CPU tensors.
#pragma once

#include <ATen/core/stack.h>

#include <string_view>

namespace offramp::device {

using Reference = void (*)(torch::jit::Stack&);

// Null if there is none for "aten::name".
Reference find_reference(std::string_view name);

}  // namespace offramp::device
