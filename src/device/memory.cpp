#include "device/memory.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <malloc.h>
#include <sys/mman.h>
#include <torch/version.h>

#include <map>
#include <mutex>

#include "device/chip.h"
#include "device/events.h"
#include "device/runtime.h"

namespace offramp::device {
namespace {

struct Block {
  c10::DataPtr host;
  int64_t size;
  c10::DeviceIndex index;
};

void free_block(void* context) {
  const std::unique_ptr<Block> block(static_cast<Block*>(context));
  usage(block->index).current -= block->size;
  ++usage(block->index).frees;
}

void check_room(size_t size, c10::DeviceIndex index) {
  const int64_t held = usage(index).current;
  if (size <= static_cast<size_t>(chip().capacity - held)) return;
  const std::string message =
      c10::str(c10::DeviceTypeName(chip().type), " out of memory. Tried to allocate ", size >> 20U, " MiB with ",
               held >> 20, " of ", chip().capacity >> 20, " MiB in use");
  record("out-of-memory", "", message);
  TORCH_CHECK_WITH(OutOfMemoryError, false, message);
}

// A tensor that fits the chip but not this machine costs nothing until it is written.
c10::DataPtr allocate_host(size_t size) {
  if (size < (size_t{1} << 30U)) return c10::GetDefaultCPUAllocator()->allocate(size);
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  TORCH_CHECK(data != MAP_FAILED, "this machine cannot hold ", size >> 20U, " MiB more of simulated device memory");
  return c10::InefficientStdFunctionContext::makeDataPtr(data, [size](void* start) { munmap(start, size); }, c10::kCPU);
}

class PlainAllocator :
#if TORCH_VERSION_MINOR >= 9
    public c10::DeviceAllocator
#else
    public c10::Allocator
#endif
{
 public:
  c10::DataPtr allocate(size_t size) override {
    const c10::DeviceIndex index = current_index();
    check_process();
    check_room(size, index);
    return charge(allocate_host(size), size, index);
  }
  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }
};

#if TORCH_VERSION_MINOR >= 9
// What torch.accelerator asks for.
class SimulatedAllocator : public PlainAllocator {
 public:
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& /*data*/, c10::Stream /*stream*/) override {}
  void resetAccumulatedStats(c10::DeviceIndex /*index*/) override {}
  void resetPeakStats(c10::DeviceIndex index) override { usage(index).peak = usage(index).current.load(); }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex index) override {
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes[0].current = usage(index).current;
    stats.allocated_bytes[0].peak = usage(index).peak;
    stats.reserved_bytes = stats.active_bytes = stats.allocated_bytes;
    return stats;
  }
#if TORCH_VERSION_MINOR >= 10
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
    return {chip().capacity - usage(index).current, chip().capacity};
  }
#endif
};
#else
using SimulatedAllocator = PlainAllocator;
#endif

class PinnedAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    auto* data = static_cast<char*>(c10::GetDefaultCPUAllocator()->raw_allocate(std::max<size_t>(size, 1)));
    const std::scoped_lock lock(mutex_);
    starts_[data + std::max<size_t>(size, 1)] = data;
    return c10::InefficientStdFunctionContext::makeDataPtr(data, [this](void* start) { release(start); }, c10::kCPU);
  }
  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }

  bool holds(const void* data) {
    const std::scoped_lock lock(mutex_);
    const auto found = starts_.upper_bound(data);
    return found != starts_.end() && found->second <= data;
  }

 private:
  void release(void* start) {
    const std::scoped_lock lock(mutex_);
    starts_.erase(starts_.upper_bound(start));
    c10::GetDefaultCPUAllocator()->raw_deallocate(start);
  }

  std::mutex mutex_;
  std::map<const void*, const void*> starts_;  // by end
};

}  // namespace

Usage& usage(c10::DeviceIndex index) {
  static Usage usages[kMostDevices];
  return usages[static_cast<uint8_t>(index) % kMostDevices];
}

c10::DataPtr charge(c10::DataPtr host, size_t size, c10::DeviceIndex index) {
  check_room(size, index);
  Usage& used = usage(index);
  if (used.reported_peak == nullptr) used.reported_peak = counter("peak", std::to_string(index));
  const int64_t now = used.current += static_cast<int64_t>(size);
  ++used.allocations;
  if (now > used.peak) used.peak = now;
  if (now > *used.reported_peak) *used.reported_peak = now;
  void* data = host.get();
  return {data, new Block{std::move(host), static_cast<int64_t>(size), index}, free_block, {chip().type, index}};
}

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
}

c10::Allocator* device_allocator() {
  static auto* const allocator = new SimulatedAllocator;
  return allocator;
}

c10::Allocator* pinned_allocator() {
  static auto* const allocator = new PinnedAllocator;
  return allocator;
}

bool is_pinned(const void* data) { return static_cast<PinnedAllocator*>(pinned_allocator())->holds(data); }

}  // namespace offramp::device
