// Compares a call with what the chip can do. A fault is recorded, and the call goes on.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "device/chip.h"

namespace offramp::device {

// Records an operator that is missing or falls back, and counts the call.
// `first` is the dtype of its first device input, or Undefined.
void check_operator(std::string_view name, const OperatorFacts& facts, Status status, c10::ScalarType first);

// Records a dtype that the chip lacks, or that the vendor does not list for this operator.
void check_dtype(std::string_view name, const OperatorFacts& facts, c10::ScalarType dtype);

// Cuts a result, given as a CPU tensor, to the width in which the chip stores it.
void narrow_values(std::string_view name, const at::Tensor& host);

}  // namespace offramp::device
