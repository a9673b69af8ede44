#include "source/edits.h"

#include <algorithm>
#include <format>
#include <tuple>

namespace offramp {

EditConflict::EditConflict(const Edit& first, const Edit& second)
    : std::runtime_error(std::format("two edits conflict: bytes {}-{} to `{}`, and bytes {}-{} to `{}`", first.begin,
                                     first.end, first.text, second.begin, second.end, second.text)),
      offset(second.begin) {}

void settle_edits(std::vector<Edit>& edits) {
  std::sort(edits.begin(), edits.end(), [](const Edit& a, const Edit& b) {
    return std::tie(a.begin, a.end, a.order, a.text) < std::tie(b.begin, b.end, b.order, b.text);
  });
  edits.erase(std::unique(edits.begin(), edits.end()), edits.end());
  for (size_t i = 1; i < edits.size(); ++i) {
    const Edit& before = edits[i - 1];
    const Edit& edit = edits[i];
    const bool tied = before.begin == edit.end && before.order == edit.order;
    if (edit.begin < before.end || tied) throw EditConflict(before, edit);
  }
}

std::string apply_edits(std::string_view text, std::vector<Edit> edits) {
  settle_edits(edits);
  std::string result;
  uint32_t copied = 0;
  for (const Edit& edit : edits) {
    result.append(text.substr(copied, edit.begin - copied)).append(edit.text);
    copied = edit.end;
  }
  return result.append(text.substr(copied));
}

}  // namespace offramp
