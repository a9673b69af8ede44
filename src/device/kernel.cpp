#include "device/kernel.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>

#include <mutex>

#include "device/chip.h"
#include "device/events.h"
#include "device/generator.h"
#include "device/memory.h"
#include "device/observer.h"
#include "device/references.h"
#include "device/runtime.h"
#include "device/shapes.h"
#include "device/support.h"
#include "device/twins.h"

namespace offramp::device {
namespace {

using Key = c10::DispatchKey;

// What every call of one operator has in common.
struct Plan {
  explicit Plan(const c10::OperatorHandle& op);

  std::string_view name, brief;
  const OperatorFacts& facts;
  Status status;
  Reference reference = nullptr;
  size_t arguments, returns;
  uint64_t written = 0, may_be_host = 0, generators = 0;  // a bit per argument
  bool is_view;  // its CPU kernel touches only sizes and storage, so it serves any device as it is
  bool is_copy, reads_values, has_quirk;
};

bool has_generic_kernel(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(Key::CompositeExplicitAutograd) ||
         op.hasKernelForDispatchKey(Key::CompositeExplicitAutogradNonFunctional) ||
         op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd);
}

Plan::Plan(const c10::OperatorHandle& op)
    : name(op.schema().name()),
      brief(short_name(name)),
      facts(chip().facts(name, op.schema().overload_name())),
      status(facts.status),
      arguments(op.schema().arguments().size()),
      returns(op.schema().returns().size()),
      is_view(lists("as_strided,view,_reshape_alias,unfold,view_as_real,view_as_complex,resize_,is_set_to", brief) ||
              (brief == "set_" && arguments > 1)),
      is_copy(lists("copy_,copy_sparse_to_sparse_", brief)),
      reads_values(lists("_local_scalar_dense,nonzero,masked_select,equal,_unique2,unique_dim,unique_consecutive,"
                         "bincount",
                         brief)),
      has_quirk(chip().is_gaudi() ? brief == "gelu" : brief == "_fused_adamw_") {
  if (op.schema().overload_name().empty()) reference = find_reference(name);
  if (status == Status::Unknown) status = has_generic_kernel(op) ? Status::Composite : Status::Fallback;
  // The simulation calls these for attention; the chips do not.
  if (brief.starts_with("_scaled_dot_product_flash_attention_for_cpu") || brief == "_fused_sdp_choice") {
    status = Status::Composite;
  }
  for (size_t i = 0; i < std::min<size_t>(arguments, 64); ++i) {
    const c10::Argument& argument = op.schema().arguments()[i];
    const uint64_t bit = uint64_t{1} << i;
    if (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) written |= bit;
    if (argument.name() == "generator") generators |= bit;
    const bool is_index = argument.name() == "indices" && argument.type()->kind() == c10::TypeKind::ListType;
    if (is_copy || is_index || argument.name().ends_with("_lengths")) may_be_host |= bit;
  }
}

class Call {
 public:
  Call(const Plan& plan, const c10::OperatorHandle& op, torch::jit::Stack& stack, bool sparse)
      : plan_(plan), op_(op), stack_(stack), base_(stack.size() - plan.arguments), sparse_(sparse) {}

  void run() {
    check_process();
    for (size_t i = 0; i < plan_.arguments; ++i) move_to_host(i);
    if (index_ < 0) index_ = current_index();
    check();
    const Unobserved unobserved;
    const c10::impl::ExcludeDispatchKeyGuard below_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                            c10::autocast_dispatch_keyset);
    run_on_host();
    for (const Twins::TensorPair& pair : twins_.tensors()) {
      if (pair.written) narrow_values(plan_.name, pair.host);
    }
    // New sparse tensors start on the current device.
    const c10::OptionalDeviceGuard guard(sparse_ || index_ != current_index() ? std::optional(device()) : std::nullopt);
    twins_.write_back(index_);
    for (size_t i = base_; i < stack_.size(); ++i) {
      change_tensors(stack_[i], [&](at::Tensor result) { return move_to_device(std::move(result)); });
    }
  }

 private:
  [[nodiscard]] c10::Device device() const { return {chip().type, index_}; }
  static bool has_bit(uint64_t bits, size_t i) { return i < 64 && ((bits >> i) & 1U) != 0; }

  void move_to_host(size_t i) {
    c10::IValue& value = stack_[base_ + i];
    if (value.isDevice() && value.toDevice().type() == chip().type) {
      if (index_ < 0) index_ = checked_index(value.toDevice().index());
      value = c10::Device(c10::kCPU);
    } else if (value.isGenerator()) {
      const c10::Device owner = value.toGenerator().device();
      if (owner.type() != chip().type) {
        refuse("mixed-devices", called_name(plan_.name),
               c10::str("Expected a '", chip().type, "' device type for generator but found '", owner.type(), "'"));
      }
      value = host_generator(value.toGenerator());
    } else if (has_bit(plan_.generators, i)) {
      value = host_generator(default_generator(index_));
    } else {
      change_tensors(value, [&](at::Tensor tensor) { return place(std::move(tensor), i); });
    }
  }

  at::Tensor place(at::Tensor tensor, size_t i) {
    const bool written = has_bit(plan_.written, i);
    sparse_ |= tensor.is_sparse();
    if (tensor.device().type() != chip().type) {
      const bool is_number = tensor.is_cpu() && tensor.dim() == 0 && !written;
      if (!is_number && !has_bit(plan_.may_be_host, i)) stranger_ = tensor.device();
      writes_host_ |= written;
      return tensor;
    }
    if (index_ < 0) {
      index_ = tensor.device().index();
      first_dtype_ = tensor.scalar_type();
    } else if (tensor.device().index() != index_ && !plan_.is_copy) {
      stranger_ = tensor.device();
    }
    if (tensor.scalar_type() != c10::kFloat && other_dtype_ != c10::kDouble) other_dtype_ = tensor.scalar_type();
    has_mask_ |= i == 1 && tensor.scalar_type() == c10::kBool;
    return twins_.to_host(tensor, written);
  }

  void check() const {
    if (stranger_) {
      refuse("mixed-devices", called_name(plan_.name),
             c10::str("Expected all tensors to be on the same device, but found at least two devices, ", device(),
                      " and ", *stranger_, "!"));
    }
    if (sparse_ && !plan_.facts.sparse) record("sparse", called_name(plan_.name));
    check_operator(plan_.name, plan_.facts, sparse_ ? Status::Native : plan_.status, first_dtype_);
    check_dtype(plan_.name, plan_.facts, other_dtype_);
    if ((plan_.reads_values || writes_host_ || (has_mask_ && plan_.brief == "index")) && !observer_is_muted()) {
      cut_graph();
      record("sync", called_name(plan_.name));
    }
    if (!plan_.has_quirk) return;
    if (chip().is_gaudi()) {
      if (chip().tanh_gelu && stack_[base_ + 1].toStringRef() == "none") record("gelu", "");
    } else if (stack_.back().isTensor() && stack_.back().toTensor().defined()) {
      record("fused-scaling", "");
    }
  }

  void run_on_host() {
    const Key key = sparse_ ? Key::SparseCPU : Key::CPU;
    if (plan_.reference != nullptr) {
      plan_.reference(stack_);
    } else if (sparse_ || op_.hasComputedKernelForDispatchKey(key)) {
      op_.redispatchBoxed(c10::DispatchKeySet(key), &stack_);
    } else {
      refuse(plan_.status == Status::Native ? "not-simulated" : "no-kernel", called_name(plan_.name),
             c10::str("Could not run '", plan_.name, "' on ", chip().type, ": it has no CPU kernel"));
    }
  }

  at::Tensor move_to_device(at::Tensor result) {
    if (writes_host_) return result;
    if (plan_.written == 0) {
      if (result.scalar_type() != other_dtype_ && result.is_complex()) {
        check_dtype(plan_.name, {}, result.scalar_type());
      }
      narrow_values(plan_.name, result);
    }
    if (result.is_sparse() && !sparse_ && chip().is_gaudi()) record("sparse", called_name(plan_.name));
    return twins_.to_device(std::move(result), index_);
  }

  const Plan& plan_;
  const c10::OperatorHandle& op_;
  torch::jit::Stack& stack_;
  size_t base_;
  bool sparse_;
  Twins twins_;
  c10::DeviceIndex index_ = -1;
  std::optional<c10::Device> stranger_;
  c10::ScalarType first_dtype_ = c10::ScalarType::Undefined, other_dtype_ = c10::kFloat;
  bool writes_host_ = false, has_mask_ = false;
};

class Kernel : public c10::OperatorKernel {
 public:
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
    std::call_once(planned_, [&] { plan_.emplace(op); });
    const bool sparse = keys.has(Key::Sparse);
    if (!plan_->is_view || sparse) {
      Call(*plan_, op, *stack, sparse).run();
      return;
    }
    const c10::Device device = (*stack)[stack->size() - plan_->arguments].toTensor().device();
    const c10::OptionalDeviceGuard guard(plan_->written != 0 ? std::optional(device) : std::nullopt);
    op.redispatchBoxed(c10::DispatchKeySet(Key::CPU), stack);
    if (plan_->brief == "view_as_complex") check_dtype(plan_->name, {}, c10::kComplexFloat);
  }

 private:
  std::once_flag planned_;
  std::optional<Plan> plan_;
};

// For operators of other libraries, such as torchvision::nms.
void run_other(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Plan plan(op);
  Call(plan, op, *stack, false).run();
}

c10::DeviceGuard allocating_on(std::optional<c10::Device> device, std::optional<c10::ScalarType> dtype,
                               std::optional<bool> pinned) {
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
  check_dtype("", {}, c10::dtype_or_default(dtype));
  return c10::DeviceGuard(device.value_or(chip().type));
}

at::Tensor make_empty(c10::IntArrayRef size, std::optional<c10::ScalarType> dtype,
                      std::optional<c10::Layout> /*layout*/, std::optional<c10::Device> device,
                      std::optional<bool> pinned, std::optional<c10::MemoryFormat> format) {
  const c10::DeviceGuard guard = allocating_on(device, dtype, pinned);
  return at::detail::empty_generic(size, device_allocator(), c10::DispatchKeySet(chip().key),
                                   c10::dtype_or_default(dtype), format);
}

at::Tensor make_strided(c10::IntArrayRef size, c10::IntArrayRef stride, std::optional<c10::ScalarType> dtype,
                        std::optional<c10::Layout> /*layout*/, std::optional<c10::Device> device,
                        std::optional<bool> pinned) {
  const c10::DeviceGuard guard = allocating_on(device, dtype, pinned);
  return at::detail::empty_strided_generic(size, stride, device_allocator(), c10::DispatchKeySet(chip().key),
                                           c10::dtype_or_default(dtype));
}

// PyTorch's generic kernels outrank a backend's fallback, so each operator is named. These generic ones choose their
// path by device, and only the CPU's path gives the CPU's bits.
bool runs_whole_on_host(const c10::OperatorHandle& op) {
  const c10::OperatorName& name = op.operator_name();
  if (op.hasKernelForDispatchKey(Key::CPU)) return name.name != "aten::empty" && name.name != "aten::empty_strided";
  return name.overload_name.empty() &&
         (find_reference(name.name) != nullptr ||
          lists("copy_,convolution,_convolution,convolution_backward", short_name(name.name)));
}

}  // namespace

torch::Library& library(const char* space, c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, space, key, __FILE__, __LINE__);
}

std::string full_name(const c10::OperatorName& name) {
  return name.overload_name.empty() ? name.name : name.name + "." + name.overload_name;
}

void register_kernels() {
  torch::Library& dense = library("aten", chip().key);
  torch::Library& sparse = library("aten", chip().sparse_key);
  dense.impl("empty.memory_format", make_empty);
  dense.impl("empty_strided", make_strided);
  const auto kernel = [] { return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>()); };
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !name.name.starts_with("aten::")) continue;
    if (runs_whole_on_host(*op)) dense.impl(full_name(name).c_str(), kernel());
    if (op->hasKernelForDispatchKey(Key::SparseCPU)) sparse.impl(full_name(name).c_str(), kernel());
  }
  for (const Key key : {chip().key, chip().sparse_key}) {
    library("_", key).fallback(torch::CppFunction::makeFromBoxedFunction<run_other>());
  }
  for (const Key key : {chip().autograd_key, chip().autocast_key}) {
    if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(key)) continue;
    library("_", key).fallback(torch::CppFunction::makeFallthrough());
  }
}

}  // namespace offramp::device
