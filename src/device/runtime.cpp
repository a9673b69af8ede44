#include "device/runtime.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/HPUHooksInterface.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>
#include <cstring>

#include "device/chip.h"
#include "device/events.h"
#include "device/generator.h"
#include "device/memory.h"

namespace offramp::device {
namespace {

thread_local c10::DeviceIndex thread_index = 0;
thread_local c10::StreamId thread_streams[kMostDevices];

class SimulatedGuard : public c10::impl::DeviceGuardImplInterface {
 public:
  using Time = std::chrono::steady_clock::time_point;

  [[nodiscard]] c10::DeviceType type() const override { return chip().type; }
  [[nodiscard]] c10::DeviceIndex deviceCount() const noexcept override { return chip().count; }
  [[nodiscard]] c10::Device getDevice() const override { return {type(), thread_index}; }
  void setDevice(c10::Device device) const override { thread_index = checked_index(device.index()); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index() && device.index() < chip().count) thread_index = device.index();
  }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device old = getDevice();
    setDevice(device);
    return old;
  }
  void synchronizeDevice(c10::DeviceIndex index) const override { checked_index(index); }

  [[nodiscard]] c10::Stream getStream(c10::Device device) const override {
    return stream(device, thread_streams[checked_index(device.index())]);
  }
  [[nodiscard]] c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  [[nodiscard]] c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    static std::atomic<c10::StreamId> last = 0;
    return stream(device, ++last);
  }
  [[nodiscard]] c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return getNewStream(device, 0);
  }
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream next) const override {
    return stream(next.device(), std::exchange(thread_streams[checked_index(next.device_index())], next.id()));
  }
  [[nodiscard]] bool queryStream(const c10::Stream& /*stream*/) const override { return true; }
  void synchronizeStream(const c10::Stream& /*stream*/) const override {}

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) *event = new Time;
    *static_cast<Time*>(*event) = std::chrono::steady_clock::now();
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Time*>(event);
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
  void synchronizeEvent(void* /*event*/) const override {}
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*index*/) const override {
    return std::chrono::duration<double, std::milli>(*static_cast<Time*>(end) - *static_cast<Time*>(start)).count();
  }

 private:
  static c10::Stream stream(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, {chip().type, checked_index(device.index())}, id);
  }
};

template <class Interface>
class SimulatedHooks : public Interface {
 public:
  void init() const override {}
  [[nodiscard]] bool isBuilt() const override { return chip().installed; }
  [[nodiscard]] bool isAvailable() const override { return chip().installed; }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  [[nodiscard]] c10::DeviceIndex deviceCount() const override { return chip().count; }
  [[nodiscard]] c10::DeviceIndex getCurrentDevice() const override { return thread_index; }
  void setCurrentDevice(c10::DeviceIndex index) const override { thread_index = checked_index(index); }
  [[nodiscard]] c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return std::exchange(thread_index, checked_index(index));
  }
  [[nodiscard]] c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchangeDevice(index);
  }
  c10::Device getDeviceFromPtr(void* /*data*/) const override { return {chip().type, thread_index}; }
  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  [[nodiscard]] c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  [[nodiscard]] const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(index);
  }
  [[nodiscard]] at::Generator getNewGenerator(c10::DeviceIndex index) const override { return new_generator(index); }
};

class HpuHooks : public SimulatedHooks<at::HPUHooksInterface> {
 public:
  [[nodiscard]] bool hasHPU() const override { return chip().installed; }
};

class NpuHooks : public SimulatedHooks<at::PrivateUse1HooksInterface> {
 public:
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t size) const override {
    const c10::DeviceIndex old = exchangeDevice(storage.device().index());
    c10::DataPtr bytes = device_allocator()->allocate(size);
    thread_index = old;
    if (size > 0 && storage.nbytes() > 0) std::memcpy(bytes.get(), storage.data(), std::min(size, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(bytes));
    storage.set_nbytes(size);
  }
};

}  // namespace

c10::DeviceIndex current_index() { return thread_index; }

c10::DeviceIndex checked_index(c10::DeviceIndex index) {
  if (index < 0) index = thread_index;
  if (index < chip().count) return index;
  const std::string name = c10::Device(chip().type, index).str();
  if (chip().is_gaudi()) {
    record("card-index", name);
    return 0;
  }
  refuse("device-index", name, c10::str("Invalid device ", name, ": ", int{chip().count}, " are visible"));
}

void check_process() {
  if (!chip().forked) return;
  const std::string name = c10::DeviceTypeName(chip().type);
  refuse("forked", name,
         c10::str("Cannot re-initialize ", name, " in forked subprocess. Use the 'spawn' start method"));
}

void register_early_hooks() {
  // The first answer is kept. Asked before the CUDA libraries load, it is that of a CPU build.
  at::detail::getCUDAHooks();
  if (!chip().is_gaudi()) return;
  at::HPUHooksRegistry()->Register("HPUHooks", [](at::HPUHooksArgs) { return std::make_unique<HpuHooks>(); });
}

void register_runtime() {
  const c10::impl::DeviceGuardImplRegistrar guard(chip().type, new SimulatedGuard);
  c10::SetAllocator(chip().type, device_allocator());
  if (!chip().is_gaudi()) at::RegisterPrivateUse1HooksInterface(new NpuHooks);
}

}  // namespace offramp::device
