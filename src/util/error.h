#pragma once

#include <stdexcept>

namespace offramp {

// Bad usage or unusable input. The message is one line that names the cause; the command exits 2.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace offramp
