// Device memory is host memory that is charged to a device.
#pragma once

#include <c10/core/Allocator.h>

#include <atomic>

namespace offramp::device {

struct Usage {
  std::atomic<int64_t> current, peak, allocations, frees;
  std::atomic<std::atomic<int64_t>*> reported_peak;  // for the whole run; the script can reset `peak`
};

Usage& usage(c10::DeviceIndex index);

// Relabels host bytes without copying them. Throws OutOfMemoryError past the chip's capacity.
c10::DataPtr charge(c10::DataPtr host, size_t size, c10::DeviceIndex index);

// As the chips' caching allocators do, so that each step does not fault its pages in again.
void keep_freed_memory();

c10::Allocator* device_allocator();
c10::Allocator* pinned_allocator();
bool is_pinned(const void* data);

}  // namespace offramp::device
