#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

namespace offramp {

// While one lives, tree-sitter's allocations on this thread come from it, and all end with it. That makes a parse
// about a quarter faster than with malloc.
class Arena {
 public:
  Arena();
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  void* allocate(size_t size);
  void* reallocate(void* block, size_t size);
  void release(void* block);

 private:
  static constexpr size_t kWord = sizeof(size_t);

  // A block is preceded by its size in words. Small released blocks are chained through their first word.
  std::pmr::monotonic_buffer_resource memory_;
  std::array<void*, 64> released_{};
};

}  // namespace offramp
