#include "util/spelling.h"

#include <algorithm>

#include "util/text.h"

namespace offramp {
namespace {

// How many letters must be added, dropped, changed or swapped with a neighbour.
size_t slips_between(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& fewest = slips[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      fewest =
          std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1, slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        fewest = std::min(fewest, slips[i - 2][j - 2] + 1);
      }
    }
  }
  return slips.back().back();
}

std::string bare_spelling(std::string_view word) {
  return lower(word.substr(std::min(word.size(), word.find_first_not_of('-'))));
}

}  // namespace

std::string likely_meant(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string typed = bare_spelling(word);
  const size_t most_slips = typed.size() < 3 ? 0 : typed.size() < 8 ? 1 : 2;
  std::vector<std::vector<std::string>> by_slips(most_slips + 2);  // the last holds those that `word` begins
  for (const std::string& candidate : candidates) {
    const std::string meant = bare_spelling(candidate);
    if (typed.size() > meant.size() + most_slips) continue;
    if (const size_t slips = slips_between(typed, meant); slips <= most_slips) {
      by_slips[slips].push_back(candidate);
    } else if (typed.size() > 1 && meant.starts_with(typed)) {
      by_slips.back().push_back(candidate);
    }
  }
  const auto best = std::ranges::find_if(by_slips, [](const auto& some) { return !some.empty(); });
  return best != by_slips.end() && best->size() == 1 ? best->front() : "";
}

std::string suggest_among(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string meant = likely_meant(word, candidates);
  return meant.empty() ? "choose from " + join(candidates, ", ") : "did you mean " + meant + "?";
}

}  // namespace offramp
