#include "source/lines.h"

#include <algorithm>

#include "util/text.h"

namespace offramp {
namespace {

int count_characters(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }));
}

}  // namespace

Lines::Lines(std::string_view text) : text_(text) {
  starts_.push_back(text.starts_with(kBom) ? kBom.size() : 0);
  const std::string copy = has_cr_line_ends(text) ? with_line_feeds(std::string(text)) : "";
  if (!copy.empty()) text = copy;
  for (size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) {
    starts_.push_back(at + 1);
  }
}

int Lines::line(uint32_t offset) const {
  return static_cast<int>(std::upper_bound(starts_.begin() + 1, starts_.end(), offset) - starts_.begin());
}

int Lines::column(uint32_t offset) const {
  const uint32_t from = std::min(start(line(offset)), offset);
  if (offset - from < kBlock) return 1 + count_characters(text_.substr(from, offset - from));
  return 1 + characters_before(offset) - characters_before(from);
}

int Lines::characters_before(uint32_t offset) const {
  while (characters_before_block_.size() <= offset / kBlock) {
    const size_t begin = (characters_before_block_.size() - 1) * kBlock;
    characters_before_block_.push_back(characters_before_block_.back() + count_characters(text_.substr(begin, kBlock)));
  }
  return characters_before_block_[offset / kBlock] +
         count_characters(text_.substr(offset - offset % kBlock, offset % kBlock));
}

std::string_view Lines::text(int line) const {
  std::string_view content = text_.substr(start(line), past(line) - start(line));
  if (content.ends_with('\n')) content.remove_suffix(1);
  if (content.ends_with('\r')) content.remove_suffix(1);
  return content;
}

std::string_view Lines::newline() const {
  const std::string_view first = text_.substr(0, past(1));
  return first.ends_with("\r\n") ? "\r\n" : first.ends_with('\r') ? "\r" : "\n";
}

}  // namespace offramp
