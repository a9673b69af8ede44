// The current device, streams and events, and the hooks through which PyTorch finds them. Everything is synchronous.
#pragma once

#include <c10/core/Device.h>

namespace offramp::device {

constexpr c10::DeviceIndex kMostDevices = 64;

c10::DeviceIndex current_index();
// The device that `index` stands for: -1 is the current one. Throws if there is none.
c10::DeviceIndex checked_index(c10::DeviceIndex index);
// Throws in a child that was forked after the device was opened.
void check_process();

// Before `import torch`, which settles which accelerators there are.
void register_early_hooks();
void register_runtime();

}  // namespace offramp::device
