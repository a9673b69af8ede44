#include "device/references.h"

#include <ATen/core/Tensor.h>

#include "device/chip.h"

namespace offramp::device {
namespace {

// The arguments of one call, which it takes off the stack.
class Arguments {
 public:
  Arguments(torch::jit::Stack& stack, size_t count) : values_(torch::jit::pop(stack, count)) {}
  [[nodiscard]] bool has(size_t i) const { return values_[i].isTensor() && values_[i].toTensor().defined(); }
  [[nodiscard]] const at::Tensor& tensor(size_t i) const { return values_[i].toTensor(); }
  [[nodiscard]] double number(size_t i) const { return values_[i].toDouble(); }
  // In at least float32.
  [[nodiscard]] at::Tensor wide(size_t i) const {
    return tensor(i).to(c10::promoteTypes(tensor(i).scalar_type(), c10::kFloat));
  }
  // A per-channel vector, shaped to broadcast over the first argument.
  [[nodiscard]] at::Tensor channels(size_t i) const {
    c10::DimVector shape(tensor(0).dim(), 1);
    shape[1] = -1;
    return wide(i).reshape(shape);
  }

 private:
  std::vector<c10::IValue> values_;
};

at::Tensor by_channel(const at::Tensor& tensor) { return tensor.transpose(0, 1).flatten(1); }

// (input, eps) -> (mean, invstd)
void norm_statistics(torch::jit::Stack& stack) {
  const Arguments in(stack, 2);
  const at::Tensor rows = by_channel(in.wide(0));
  torch::jit::push(stack, rows.mean(1), rows.var(1, false).add(in.number(1)).rsqrt());
}

// (input, means, invstds, running_mean, running_var, momentum, eps, counts) -> (mean, invstd)
void merge_norm_statistics(torch::jit::Stack& stack) {
  const Arguments in(stack, 8);
  const double momentum = in.number(5), eps = in.number(6);
  const at::Tensor counts = in.wide(7).unsqueeze(1), total = counts.sum();
  const at::Tensor mean = in.wide(1).mul(counts).sum(0).div(total);
  const at::Tensor spread = in.wide(2).pow(-2).sub(eps).add(in.wide(1).sub(mean).square()).mul(counts).sum(0);
  if (in.has(3)) in.tensor(3).mul_(1 - momentum).add_(mean, momentum);
  if (in.has(4)) in.tensor(4).mul_(1 - momentum).add_(spread.div(total.sub(1)), momentum);
  torch::jit::push(stack, mean, spread.div(total).add(eps).rsqrt());
}

// (input, weight, bias, mean, invstd, eps) -> output
void apply_norm(torch::jit::Stack& stack) {
  const Arguments in(stack, 6);
  at::Tensor output = in.wide(0).sub(in.channels(3)).mul(in.channels(4));
  if (in.has(1)) output.mul_(in.channels(1));
  if (in.has(2)) output.add_(in.channels(2));
  torch::jit::push(stack, output.to(in.tensor(0).scalar_type()));
}

// (grad, input, mean, invstd, weight, three masks) -> (sum_dy, sum_dy_xmu, grad_weight, grad_bias)
void reduce_norm_gradient(torch::jit::Stack& stack) {
  const Arguments in(stack, 8);
  const at::Tensor sum = by_channel(in.wide(0)).sum(1);
  const at::Tensor centred = by_channel(in.wide(0).mul(in.wide(1).sub(in.channels(2)))).sum(1);
  torch::jit::push(stack, sum, centred, centred.mul(in.wide(3)), sum.clone());
}

// (grad, input, mean, invstd, weight, sum_dy, sum_dy_xmu, counts) -> grad_input
void apply_norm_gradient(torch::jit::Stack& stack) {
  const Arguments in(stack, 8);
  const at::Tensor slope = in.wide(1).sub(in.channels(2)).mul(in.channels(3).square()).mul(in.channels(6));
  at::Tensor grad = in.wide(0).sub(in.channels(5).add(slope).div(in.tensor(7).sum())).mul(in.channels(3));
  if (in.has(4)) grad.mul_(in.channels(4));
  torch::jit::push(stack, grad.to(in.tensor(1).scalar_type()));
}

// (input, mask) -> bool: sends TransformerEncoder down its padded path, as the device holds no nested tensors.
void decline_nesting(torch::jit::Stack& stack) {
  torch::jit::drop(stack, 2);
  stack.emplace_back(false);
}

}  // namespace

Reference find_reference(std::string_view name) {
  name = short_name(name);
  if (name == "batch_norm_stats") return norm_statistics;
  if (name == "batch_norm_gather_stats_with_counts") return merge_norm_statistics;
  if (name == "batch_norm_elemt") return apply_norm;
  if (name == "batch_norm_backward_reduce") return reduce_norm_gradient;
  if (name == "batch_norm_backward_elemt") return apply_norm_gradient;
  if (name == "_nested_tensor_from_mask_left_aligned") return decline_nesting;
  if (name == "record_stream") return [](torch::jit::Stack& stack) { torch::jit::drop(stack, 2); };
  return nullptr;
}

}  // namespace offramp::device
