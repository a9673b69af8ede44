// Hints after a mistyped word.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace offramp {

// The candidate that `word` is most likely a slip or a short form of. Empty if there is none, or if several tie.
std::string likely_meant(std::string_view word, const std::vector<std::string>& candidates);

// "did you mean X?", or else "choose from X, Y, Z".
std::string suggest_among(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace offramp
