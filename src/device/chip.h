// The chip being simulated, as `offramp rehearse` described it. See src/rehearsal/chip_facts.h for the format.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/DispatchKey.h>
#include <c10/core/ScalarType.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

namespace offramp::device {

enum class Status : uint8_t { Unknown, Native, Composite, Fallback, Missing };

struct OperatorFacts {
  Status status = Status::Unknown;
  bool jit_falls_back = false;
  bool sparse = false;
  std::string dtypes;    // separated by commas; empty if the vendor does not say
  std::string unlisted;  // likewise, with "release" for the chosen torch release
};

struct Chip {
  c10::DeviceType type = c10::DeviceType::PrivateUse1;
  c10::DispatchKey key{}, sparse_key{}, autograd_key{}, autocast_key{};
  bool installed = false;
  c10::DeviceIndex count = 0;
  int64_t capacity = 0;
  std::string missing_dtypes;
  std::unordered_map<std::string, OperatorFacts> operators;  // by "name.overload"
  std::unordered_map<std::string, std::string> autocast;     // by name

  // Switches that Python sets.
  std::atomic<bool> jit_compile = false, lazy = false, narrow_int64 = false, tanh_gelu = false, forked = false;

  [[nodiscard]] bool is_gaudi() const { return type == c10::DeviceType::HPU; }
  [[nodiscard]] const OperatorFacts& facts(std::string_view name, std::string_view overload) const;
};

// Never destroyed: tensors are freed until the process ends.
inline Chip& chip() {
  static Chip* const instance = new Chip;
  return *instance;
}

void choose_device_type(std::string_view name);
void read_chip_facts(std::string_view text);

// "aten::add" gives "add"; other namespaces stay.
std::string_view short_name(std::string_view name);
// As the vendor tables spell it.
std::string_view dtype_name(c10::ScalarType dtype);
bool lists(std::string_view list, std::string_view item);

}  // namespace offramp::device
