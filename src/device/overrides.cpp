#include "device/overrides.h"

#include <ATen/SDPBackend.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/empty_like.h>

#include "device/chip.h"
#include "device/events.h"
#include "device/kernel.h"
#include "device/observer.h"

namespace offramp::device {
namespace {

void run_generic(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

std::optional<at::Tensor> optional_tensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() ? std::optional(value.toTensor()) : std::nullopt;
}

// (query, key, value, mask, dropout, causal, scale, gqa): by the kernel that the CPU would choose.
void attention(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::ArrayRef<c10::IValue> in = torch::jit::last(*stack, op.schema().arguments().size());
  const at::Tensor &query = in[0].toTensor(), &key = in[1].toTensor(), &value = in[2].toTensor();
  std::optional<at::Tensor> mask = optional_tensor(in[3]);
  const std::optional<double> scale = in[6].isNone() ? std::nullopt : std::optional(in[6].toDouble());
  const bool plain = query.dim() <= 4 && !query.key_set().has(c10::DispatchKey::Python) &&
                     query.dtype() == key.dtype() && query.dtype() == value.dtype() && !(mask && in[5].toBool());
  if (!plain || at::_fused_sdp_choice(query, key, value, mask, in[4].toDouble(), in[5].toBool(), scale,
                                      in[7].toBool()) != static_cast<int64_t>(at::SDPBackend::flash_attention)) {
    run_generic(op, stack);
    return;
  }
  if (mask && mask->scalar_type() == c10::kBool) {
    mask = query.new_zeros(mask->sizes()).masked_fill_(mask->logical_not(), -std::numeric_limits<double>::infinity());
  }
  const auto batched = [](const at::Tensor& tensor) { return tensor.dim() == 3 ? tensor.unsqueeze(0) : tensor; };
  if (mask) mask = batched(*mask);
  at::Tensor output = std::get<0>(at::_scaled_dot_product_flash_attention_for_cpu(
      batched(query), batched(key), batched(value), 0, in[5].toBool(), mask, scale));
  if (query.dim() == 3) output = output.squeeze(0);
  torch::jit::drop(*stack, in.size());
  stack->emplace_back(std::move(output));
}

// (input, p, train): PyTorch's fused form for accelerators rounds differently from the CPU's.
void dropout(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::ArrayRef<c10::IValue> in = torch::jit::last(*stack, 3);
  const double p = in[1].toDouble();
  if (!in[2].toBool() || p <= 0 || p >= 1 || in[0].toTensor().sym_numel() == 0) {
    run_generic(op, stack);
    return;
  }
  const at::Tensor& input = in[0].toTensor();
  at::Tensor output = input.mul(at::empty_like(input).bernoulli_(1 - p).div_(1 - p));
  torch::jit::drop(*stack, 3);
  stack->emplace_back(std::move(output));
}

// Without this, Module.to replaces parameters and so unties shared weights. torch_npu overrides it too.
void shallow_copy_is_possible(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  const c10::IValue from = torch::jit::pop(*stack), self = torch::jit::pop(*stack);
  const auto is_plain = [](const at::Tensor& tensor) {
    return (tensor.is_cpu() || tensor.device().type() == chip().type) && !tensor.is_quantized();
  };
  const at::Tensor &a = self.toTensor(), &b = from.toTensor();
  stack->emplace_back(a.key_set() == b.key_set() || (is_plain(a) && is_plain(b) && a.layout() == b.layout()));
}

// (self, dtype, layout, device, ...): on Ascend, a cast that names float64 and no device gives float32.
void cast(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::IValue* in = &(*stack)[stack->size() - op.schema().arguments().size()];
  if (in[3].isNone() && !in[1].isNone() && in[1].toScalarType() == c10::kDouble && !inside_backward() &&
      in[0].toTensor().scalar_type() != c10::kDouble && lists("to,_to_copy", called_name("_to_copy"))) {
    record("float64-cast", "");
    in[1] = c10::kFloat;
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
}

}  // namespace

void register_overrides() {
  using torch::CppFunction;
  for (const c10::DispatchKey key : {chip().key, chip().autograd_key}) {
    torch::Library& aten = library("aten", key);
    aten.impl("scaled_dot_product_attention", CppFunction::makeFromBoxedFunction<attention>());
    if (chip().is_gaudi()) continue;
    aten.impl("dropout", CppFunction::makeFromBoxedFunction<dropout>());
    aten.impl("_has_compatible_shallow_copy_type", CppFunction::makeFromBoxedFunction<shallow_copy_is_possible>());
    if (key == chip().key) aten.impl("_to_copy", CppFunction::makeFromBoxedFunction<cast>());
  }
}

}  // namespace offramp::device
