// The one kernel behind every operator: check the call, then run PyTorch's CPU kernel on the same bytes.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/library.h>

namespace offramp::device {

// Kernels for `key` in the aten namespace, or with "_" the fallback for every namespace. Never unregistered.
torch::Library& library(const char* space, c10::DispatchKey key);

// "name.overload"
std::string full_name(const c10::OperatorName& name);

// Replaces each tensor in a value, which may be a list.
template <class Change>
void change_tensors(c10::IValue& value, const Change& change) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) value = change(std::move(value).toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    c10::impl::GenericList changed(value.toList().elementType());
    for (c10::IValue item : value.toListRef()) {
      change_tensors(item, change);
      changed.push_back(std::move(item));
    }
    value = std::move(changed);
  }
}

void register_kernels();

}  // namespace offramp::device
