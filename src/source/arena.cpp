#include "source/arena.h"

#include <tree_sitter/api.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

namespace offramp {
namespace {

constexpr size_t kFirstChunk = size_t{4} << 20;

thread_local Arena* current_arena = nullptr;

// Kept between parses, so that most files touch no fresh pages.
void* first_chunk() {
  thread_local const std::unique_ptr<void, void (*)(void*)> chunk(std::malloc(kFirstChunk), std::free);
  return chunk.get();
}

size_t& words_of(void* block) { return static_cast<size_t*>(block)[-1]; }

[[maybe_unused]] const bool kAllocatorInstalled = [] {
  ts_set_allocator(
      [](size_t size) { return current_arena != nullptr ? current_arena->allocate(size) : std::malloc(size); },
      [](size_t count, size_t size) {
        if (current_arena == nullptr) return std::calloc(count, size);
        return std::memset(current_arena->allocate(count * size), 0, count * size);
      },
      [](void* block, size_t size) {
        return current_arena != nullptr ? current_arena->reallocate(block, size) : std::realloc(block, size);
      },
      [](void* block) { current_arena != nullptr ? current_arena->release(block) : std::free(block); });
  return true;
}();

}  // namespace

Arena::Arena() : memory_(first_chunk(), kFirstChunk) { current_arena = this; }

Arena::~Arena() { current_arena = nullptr; }

void* Arena::allocate(size_t size) {
  const size_t words = size / kWord + 1;
  if (words < released_.size() && released_[words] != nullptr) {
    return std::exchange(released_[words], *static_cast<void**>(released_[words]));
  }
  void* block = static_cast<size_t*>(memory_.allocate((words + 1) * kWord, kWord)) + 1;
  words_of(block) = words;
  return block;
}

void* Arena::reallocate(void* block, size_t size) {
  if (block == nullptr) return allocate(size);
  if (size <= words_of(block) * kWord) return block;
  void* larger = std::memcpy(allocate(size), block, words_of(block) * kWord);
  release(block);
  return larger;
}

void Arena::release(void* block) {
  if (block == nullptr || words_of(block) >= released_.size()) return;
  *static_cast<void**>(block) = std::exchange(released_[words_of(block)], block);
}

}  // namespace offramp
