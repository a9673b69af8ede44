// Autocast by the vendor's lists.
#pragma once

namespace offramp::device {

void register_autocast();

}  // namespace offramp::device
