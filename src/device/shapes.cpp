#include "device/shapes.h"

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include "device/chip.h"
#include "device/events.h"

namespace offramp::device {
namespace {

std::atomic<uint64_t> graph_hash = 0;

uint64_t mix(uint64_t hash, uint64_t value) { return (hash ^ (hash >> 29U) ^ value) * 0x9e3779b97f4a7c15U + 1; }

// An open-addressed set of fixed size. When it is full nothing counts as new, so memory stays flat.
bool is_new_signature(uint64_t hash) {
  constexpr size_t kSlots = 1U << 16U;
  static std::atomic<uint64_t> slots[kSlots];
  static std::atomic<size_t> used = 0;
  size_t slot = hash >> 48U;
  for (; slots[slot] != 0; slot = (slot + 1) % kSlots) {
    if (slots[slot] == hash) return false;
  }
  if (used >= kSlots / 2) return false;
  ++used;
  slots[slot] = hash;
  return true;
}

bool has_shape(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() && !value.toTensor().is_nested();
}

}  // namespace

void watch_shapes(std::string_view name, c10::ArrayRef<const c10::IValue> inputs, bool by_weight) {
  uint64_t hash = mix(reinterpret_cast<uintptr_t>(name.data()), static_cast<uint64_t>(c10::GradMode::is_enabled()));
  for (const c10::IValue& input : inputs) {
    if (!has_shape(input)) continue;
    for (const int64_t size : input.toTensor().sizes()) hash = mix(hash, size);
    hash = mix(hash, ~uint64_t{0});
  }
  if (chip().lazy) graph_hash = mix(graph_hash, hash);
  const bool weighted = by_weight && has_shape(inputs[1]) && inputs[1].toTensor().is_leaf() &&
                        inputs[1].toTensor().requires_grad() && name != "embedding";
  const auto weight = weighted ? reinterpret_cast<uintptr_t>(inputs[1].unsafeToTensorImpl()) : 0;
  if (!is_new_signature(mix(hash, weight))) return;

  // "grad mode/weight/2,3;3"
  std::string detail = std::to_string(static_cast<int>(c10::GradMode::is_enabled())) + "/" + std::to_string(weight);
  char separator = '/';
  for (const c10::IValue& input : inputs) {
    if (!has_shape(input) || input.toTensor().dim() == 0) continue;
    for (const int64_t size : input.toTensor().sizes()) detail += std::exchange(separator, ',') + std::to_string(size);
    separator = ';';
  }
  if (separator == ';') record("shape", name, detail);
}

int64_t cut_graph() { return static_cast<int64_t>(graph_hash.exchange(0)); }

}  // namespace offramp::device
