// Byte offsets to lines and columns.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace offramp {

inline constexpr std::string_view kBom = "\xEF\xBB\xBF";

inline std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with(kBom) ? kBom.size() : 0);
}

class Lines {
 public:
  // `text` must outlive this object.
  explicit Lines(std::string_view text);

  // From 1. A BOM is no column, and a UTF-8 sequence is one.
  [[nodiscard]] int line(uint32_t offset) const;
  [[nodiscard]] int column(uint32_t offset) const;

  [[nodiscard]] int count() const { return static_cast<int>(starts_.size()); }
  [[nodiscard]] uint32_t start(int line) const { return starts_[line - 1]; }
  // The offset after the line's end, which is the next line's start.
  [[nodiscard]] uint32_t past(int line) const { return line < count() ? starts_[line] : text_.size(); }
  // Without its line end.
  [[nodiscard]] std::string_view text(int line) const;
  // The line end that the file uses.
  [[nodiscard]] std::string_view newline() const;

 private:
  static constexpr uint32_t kBlock = 1024;
  [[nodiscard]] int characters_before(uint32_t offset) const;

  std::string_view text_;
  std::vector<uint32_t> starts_;
  // Filled when a long line needs it, so that many findings on one line do not each count from its start.
  mutable std::vector<int> characters_before_block_ = {0};
};

}  // namespace offramp
