#include "rules/recorder.h"

#include <algorithm>

#include "util/text.h"

namespace offramp {
namespace {

constexpr std::string_view kIgnoreMarker = "offramp:";
constexpr size_t kLongestSnippet = 240;

bool comment_ignores(std::string_view line, std::string_view rule) {
  const size_t marker = line.rfind(kIgnoreMarker);
  if (marker == std::string_view::npos || !trim(line.substr(0, marker)).ends_with('#')) return false;
  constexpr std::string_view kOpening = "ignore[";
  const std::string_view rest = trim(line.substr(marker + kIgnoreMarker.size()));
  const size_t close = rest.find(']');
  if (!rest.starts_with(kOpening) || close == std::string_view::npos) return false;
  const auto names = split(rest.substr(kOpening.size(), close - kOpening.size()), ',');
  return std::ranges::any_of(names, [&](std::string_view name) { return trim(name) == rule; });
}

}  // namespace

Recorder::Recorder(std::string path, std::string_view text, const CheckOptions& options)
    : path_(std::move(path)), lines_(text), options_(options), has_ignore_comments_(text.contains(kIgnoreMarker)) {}

bool Recorder::ignores(const Rule& rule, uint32_t offset) const {
  const auto& ignored = options_.ignored_rules;
  return std::ranges::contains(ignored, rule.id) ||
         (has_ignore_comments_ && comment_ignores(lines_.text(lines_.line(offset)), rule.id));
}

void Recorder::rewrite(const Rule& rule, uint32_t offset, std::string message, std::string remedy,
                       std::vector<Edit> edits) {
  if (ignores(rule, offset)) return;
  report(rule, Level::Auto, offset, std::move(message), std::move(remedy));
  std::move(edits.begin(), edits.end(), std::back_inserter(outcome_.edits));
}

void Recorder::report(const Rule& rule, Level level, uint32_t offset, std::string message, std::string remedy,
                      std::string cause) {
  if (ignores(rule, offset)) return;
  const int line = lines_.line(offset);
  outcome_.findings.push_back({std::string(rule.id), level, path_, line, lines_.column(offset), std::move(message),
                               std::move(remedy), std::string(lines_.text(line).substr(0, kLongestSnippet)),
                               std::move(cause)});
}

}  // namespace offramp
