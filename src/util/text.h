// Small string helpers.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
bool is_digits(std::string_view text);
// The value of up to nine digits.
std::optional<int> whole_number(std::string_view text);
// "1 file", "2 files".
std::string counted(int64_t count, std::string_view noun);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

inline bool one_of(std::string_view text, std::initializer_list<std::string_view> options) {
  for (std::string_view option : options) {
    if (text == option) return true;
  }
  return false;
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
