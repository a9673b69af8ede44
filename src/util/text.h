// Small string helpers.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
// Whether the first line ends in a carriage return alone, as on the old Macintosh.
bool has_cr_line_ends(std::string_view text);
// With a line feed for each carriage return that stands alone. Every offset stays.
std::string with_line_feeds(std::string text);
bool is_digits(std::string_view text);
// The value of up to nine digits.
std::optional<int> whole_number(std::string_view text);
// Whether a shell's pattern, such as `nvidia-*`, matches all of `text`.
bool fits_pattern(std::string_view text, std::string_view pattern);
// "a, b and 3 more".
std::string first_few(std::span<const std::string> items, size_t most);
// "1 file", "2 files".
std::string counted(int64_t count, std::string_view noun);

// The number with which `text` starts, or 0.
template <class Number>
Number leading_number(std::string_view text) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

inline bool one_of(std::string_view text, std::initializer_list<std::string_view> options) {
  return std::ranges::contains(options, text);
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string joined;
  std::string_view between;
  for (const auto& part : parts) {
    joined.append(between).append(part);
    between = separator;
  }
  return joined;
}

}  // namespace offramp
