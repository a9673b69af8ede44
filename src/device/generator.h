// Device generators draw from CPU generators.
#pragma once

#include <ATen/core/Generator.h>

namespace offramp::device {

at::Generator new_generator(c10::DeviceIndex index);
const at::Generator& default_generator(c10::DeviceIndex index);

// The CPU generator that stands behind a device's.
at::Generator host_generator(const at::Generator& generator);

}  // namespace offramp::device
