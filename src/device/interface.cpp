// What python/offramp/rehearsal/device.py calls.
#include <ATen/core/dispatch/Dispatcher.h>

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "device/autocast.h"
#include "device/chip.h"
#include "device/events.h"
#include "device/generator.h"
#include "device/kernel.h"
#include "device/memory.h"
#include "device/observer.h"
#include "device/overrides.h"
#include "device/runtime.h"
#include "device/shapes.h"
#include "device/support.h"
#include "device/twins.h"

namespace offramp::device {
namespace {

void alias_operator(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  stack->back() = host_alias(stack->back().toTensor());
}

void generator_operator(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  stack->back() = default_generator(static_cast<c10::DeviceIndex>(stack->back().toInt()));
}

// Python cannot look into a boxed ReduceOp in torch 2.7.
void reduction_operator(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  const auto held = stack->back().toObjectRef().getSlot(0).toCapsule();
  stack->back() = static_cast<int64_t>(static_cast<const c10d::ReduceOp&>(*held).op_);
}

void define_operators() {
  auto& own = *new torch::Library(torch::Library::DEF, "offramp", std::nullopt, __FILE__, __LINE__);
  own.def("host_alias(Tensor tensor) -> Tensor", torch::CppFunction::makeFromBoxedFunction<alias_operator>());
  own.def("reduction(__torch__.torch.classes.c10d.ReduceOp op) -> int",
          torch::CppFunction::makeFromBoxedFunction<reduction_operator>());
  own.def("default_generator(int index) -> Generator", torch::CppFunction::makeFromBoxedFunction<generator_operator>());
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Before `import torch`.
void offramp_prepare(const char* device_type) {
  choose_device_type(device_type);
  register_early_hooks();
}

void offramp_set_recorder(void* recorder) { set_recorder(recorder); }

// After `import torch`.
void offramp_observe() { start_observer(); }

// When the vendor's package is imported.
void offramp_install(const char* facts, int capacity_gib) {
  read_chip_facts(facts);
  chip().capacity = int64_t{capacity_gib} << 30;
  keep_freed_memory();
  register_runtime();
  register_kernels();
  register_overrides();
  register_autocast();
  define_operators();
  chip().installed = true;
}

void offramp_set(const char* text, int value) {
  const std::string_view name = text;
  if (name == "count") chip().count = static_cast<c10::DeviceIndex>(value);
  if (name == "jit_compile") chip().jit_compile = value != 0;
  if (name == "lazy") chip().lazy = value != 0;
  if (name == "narrow_int64") chip().narrow_int64 = value != 0;
  if (name == "tanh_gelu") chip().tanh_gelu = value != 0;
  if (name == "forked") chip().forked = value != 0;
  if (name == "muted") mute_observer(value != 0);
}

// Fills in the bytes in use, their peak, and the counts of allocations and frees.
void offramp_memory(int index, int reset_peak, int64_t* figures) {
  Usage& used = usage(static_cast<c10::DeviceIndex>(index));
  if (reset_peak != 0) used.peak = used.current.load();
  for (const auto* figure : {&used.current, &used.peak, &used.allocations, &used.frees}) *figures++ = *figure;
}

int64_t offramp_cut_graph() { return cut_graph(); }

// Checks and counts an operator that Python runs.
void offramp_check_operator(const char* name, const char* overload) {
  const OperatorFacts& facts = chip().facts(name, overload);
  check_operator(name, facts, facts.status == Status::Unknown ? Status::Composite : facts.status,
                 c10::ScalarType::Undefined);
}
}
#pragma GCC visibility pop

}  // namespace offramp::device
