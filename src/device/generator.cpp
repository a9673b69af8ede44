#include "device/generator.h"

#include <ATen/CPUGeneratorImpl.h>

#include <cstring>

#include "device/chip.h"
#include "device/runtime.h"

namespace offramp::device {
namespace {

// A default generator shares the host's stream whenever it is given the state that the host has, as after
// torch.manual_seed. A seeded script then draws the numbers that it draws on the CPU, and seeding the device alone
// still leaves the host as it was.
class SimulatedGenerator : public c10::GeneratorImpl {
 public:
  SimulatedGenerator(c10::DeviceIndex index, bool is_default)
      : GeneratorImpl({chip().type, index}, c10::DispatchKeySet(chip().key)),
        is_default_(is_default),
        shares_host_(is_default) {}

  [[nodiscard]] const at::Generator& source() const {
    return shares_host_ ? at::detail::getDefaultCPUGenerator() : own_;
  }

  void set_current_seed(uint64_t seed) override {
    own_.set_current_seed(seed);
    compare_with_host();
  }
  void set_state(const c10::TensorImpl& state) override {
    own_.unsafeGetGeneratorImpl()->set_state(state);
    compare_with_host();
  }
  uint64_t seed() override {
    shares_host_ = false;
    return own_.seed();
  }
  void set_offset(uint64_t offset) override { offset_ = offset; }
  [[nodiscard]] uint64_t get_offset() const override { return offset_; }
  [[nodiscard]] uint64_t current_seed() const override { return source().current_seed(); }
  [[nodiscard]] c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return source().unsafeGetGeneratorImpl()->get_state();
  }

 private:
  [[nodiscard]] SimulatedGenerator* clone_impl() const override {
    auto* copy = new SimulatedGenerator(device().index(), false);
    copy->own_ = source().clone();
    return copy;
  }

  void compare_with_host() {
    if (!is_default_) return;
    const auto mine = own_.unsafeGetGeneratorImpl()->get_state();
    const auto hosts = at::detail::getDefaultCPUGenerator().unsafeGetGeneratorImpl()->get_state();
    shares_host_ = std::memcmp(mine->data(), hosts->data(), mine->numel()) == 0;
  }

  at::Generator own_ = at::detail::createCPUGenerator();
  uint64_t offset_ = 0;
  bool is_default_;
  bool shares_host_;
};

}  // namespace

at::Generator new_generator(c10::DeviceIndex index) { return at::make_generator<SimulatedGenerator>(index, false); }

const at::Generator& default_generator(c10::DeviceIndex index) {
  static const at::Generator* const generators = [] {
    auto* all = new at::Generator[kMostDevices];
    for (c10::DeviceIndex i = 0; i < kMostDevices; ++i) all[i] = at::make_generator<SimulatedGenerator>(i, true);
    return all;
  }();
  return generators[checked_index(index)];
}

at::Generator host_generator(const at::Generator& generator) {
  return static_cast<const SimulatedGenerator*>(generator.unsafeGetGeneratorImpl())->source();
}

}  // namespace offramp::device
