// Byte-range edits. Bytes outside an edit never change.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

struct Edit {
  uint32_t begin = 0;
  uint32_t end = 0;  // equal to `begin` for an insertion
  std::string text;
  int order = 0;  // among insertions at one offset, lower goes first; a tie is a conflict

  bool operator==(const Edit&) const = default;
};

struct EditConflict : std::runtime_error {
  EditConflict(const Edit& first, const Edit& second);
  uint32_t offset;
};

// Sorts by position and drops repeats. Throws EditConflict if the result would depend on the order of application.
void settle_edits(std::vector<Edit>& edits);

std::string apply_edits(std::string_view text, std::vector<Edit> edits);

}  // namespace offramp
