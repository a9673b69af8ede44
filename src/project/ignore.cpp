#include "project/ignore.h"

#include <algorithm>
#include <optional>
#include <span>

#include "source/lines.h"
#include "util/text.h"

namespace offramp {
namespace {

// `**` stands for any number of names. Going back to the latest one alone is enough, and keeps the cost polynomial.
bool segments_match(std::span<const std::string> pattern, std::span<const std::string> names) {
  size_t at = 0;
  size_t name = 0;
  std::optional<std::pair<size_t, size_t>> retry;
  while (name < names.size()) {
    if (at < pattern.size() && pattern[at] == "**") {
      retry = {++at, name};
    } else if (at < pattern.size() && fits_pattern(names[name], pattern[at])) {
      ++at;
      ++name;
    } else if (retry) {
      at = retry->first;
      name = ++retry->second;
    } else {
      return false;
    }
  }
  return at == pattern.size();
}

}  // namespace

void IgnoreList::add(std::string_view lines, const std::string& folder) {
  for (std::string_view line : split(without_bom(lines), '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    Pattern pattern{.folder = folder, .negated = line.starts_with('!'), .folders_only = line.ends_with('/')};
    if (pattern.negated) line.remove_prefix(1);
    if (pattern.folders_only) line.remove_suffix(1);
    if (!line.contains("/")) pattern.segments.emplace_back("**");
    if (line.starts_with('/')) line.remove_prefix(1);
    for (const std::string_view segment : split(line, '/')) pattern.segments.emplace_back(segment);
    patterns_.push_back(std::move(pattern));
  }
}

bool IgnoreList::ignores(std::string_view path, bool is_folder) const {
  if (patterns_.empty()) return false;
  const auto parts = split(path, '/');
  const std::vector<std::string> names(parts.begin(), parts.end());
  for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
    if ((pattern->folders_only && !is_folder) || !path.starts_with(pattern->folder)) continue;
    const size_t depth = std::ranges::count(pattern->folder, '/');
    if (segments_match(pattern->segments, std::span(names).subspan(depth))) return !pattern->negated;
  }
  return false;
}

}  // namespace offramp
