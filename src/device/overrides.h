// Operators whose generic code would act on the simulated device as neither the chip nor the CPU does.
#pragma once

namespace offramp::device {

void register_overrides();

}  // namespace offramp::device
