// Watches operators as they enter the dispatcher, before PyTorch rewrites them, to know what the user called.
#pragma once

#include <string_view>

namespace offramp::device {

void start_observer();

// The outermost operator now running (`linear`, around `addmm`), or `own` if there is none.
std::string_view called_name(std::string_view own);
// Whether the chip has a kernel for an operator around this one, and so never reaches this one.
bool inside_native_operator();
bool inside_backward();

// Counts the outermost operator, once, as run on the device.
void count_device_operator(std::string_view own);
// Keeps it from being counted as either the device's or the host's.
void leave_uncounted();

// Operators that the simulation itself runs on this thread go unobserved.
void mute_observer(bool muted);
bool observer_is_muted();

struct Unobserved {
  Unobserved() { mute_observer(true); }
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() { mute_observer(false); }
};

}  // namespace offramp::device
