#pragma once

#include <string>
#include <string_view>

namespace offramp {

// Users' text as one harmless line of valid UTF-8. Control characters (tabs excepted), direction overrides and
// bytes that are not UTF-8 are spelled out, as `\x1b`.
std::string printable(std::string_view text);

// The same for each line of `text`. Line ends stay, as "\n".
std::string printable_lines(std::string_view text);

}  // namespace offramp
