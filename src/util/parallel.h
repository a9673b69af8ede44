#pragma once

#include <cstddef>
#include <functional>

namespace offramp {

// Calls work(0) .. work(count - 1) on up to `threads` threads (0: one per core). If calls throw, the exception of
// the lowest index is rethrown, so the outcome does not depend on timing.
void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& work);

}  // namespace offramp
