// Hands raw events to python/offramp/hooks/events.py, which adds the user's line. No lock may be held meanwhile.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

namespace offramp::device {

// `recorder` is a Python callable, or null once the interpreter is ending.
void set_recorder(void* recorder);

void record(const char* kind, std::string_view subject, std::string_view detail = {});
// Records the event and raises a RuntimeError with `message`.
[[noreturn]] void refuse(const char* kind, std::string_view subject, const std::string& message);

// The count of an event that has no line. It lives in a shared file, so it outlasts a crash.
std::atomic<int64_t>* counter(const char* kind, std::string_view subject);

}  // namespace offramp::device
