#include "device/autocast.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "device/chip.h"
#include "device/events.h"
#include "device/kernel.h"

// From ATen/autocast_mode.h, which would double the time of this build.
namespace at::autocast {
TORCH_API at::ScalarType get_autocast_dtype(at::DeviceType device_type);
}

namespace offramp::device {
namespace {

bool is_castable(const at::Tensor& tensor) {
  return tensor.device().type() == chip().type && tensor.is_floating_point() && tensor.scalar_type() != c10::kDouble;
}

void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::string name(short_name(op.schema().name()));
  const std::string& policy = chip().autocast.at(name);
  if (policy == "refused") refuse("autocast-refused", name, name + " is unsafe to autocast");
  const c10::impl::ExcludeDispatchKeyGuard once(chip().autocast_key);
  const size_t first = stack->size() - op.schema().arguments().size();
  c10::ScalarType dtype = policy == "float32" ? c10::kFloat : at::autocast::get_autocast_dtype(chip().type);
  for (size_t i = first; policy == "widest" && i < stack->size(); ++i) {
    change_tensors((*stack)[i], [&](at::Tensor tensor) {
      if (is_castable(tensor)) dtype = c10::promoteTypes(dtype, tensor.scalar_type());
      return tensor;
    });
  }
  for (size_t i = first; i < (policy == "lower_first" ? first + 1 : stack->size()); ++i) {
    change_tensors((*stack)[i],
                   [&](const at::Tensor& tensor) { return is_castable(tensor) ? tensor.to(dtype) : tensor; });
  }
  op.callBoxed(stack);
}

}  // namespace

void register_autocast() {
  torch::Library& aten = library("aten", chip().autocast_key);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    if (!name.name.starts_with("aten::") || !chip().autocast.contains(std::string(short_name(name.name)))) continue;
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || op->schema().is_mutable() || op->hasKernelForDispatchKey(chip().autocast_key)) continue;
    aten.impl(full_name(name).c_str(), torch::CppFunction::makeFromBoxedFunction<cast_and_call>());
  }
}

}  // namespace offramp::device
