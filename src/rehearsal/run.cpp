#include "rehearsal/run.h"

#include <algorithm>
#include <format>
#include <tuple>

#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {

Run::Run(const Rehearsal& asked, std::vector<ProcessLog> logs, int exit_status)
    : rehearsal(asked), target(asked.check.target), processes(std::move(logs)), status(exit_status) {
  using Text = std::string_view;
  std::map<std::tuple<Text, Text, Text, Text, int>, size_t> places;
  for (const ProcessLog& process : processes) {
    for (const Event& event : process.events) {
      std::vector<Event>& merged = by_kind_[event.kind];
      const auto [place, is_new] =
          places.try_emplace({event.kind, event.subject, event.detail, event.path, event.line}, merged.size());
      if (is_new) {
        merged.push_back(event);
        continue;
      }
      Event& first = merged[place->second];
      first.count += event.count;
      first.ticks = std::max(first.ticks, event.ticks);
    }
  }
}

const std::vector<Event>& Run::all(const std::string& kind) const {
  static const std::vector<Event> kNone;
  const auto found = by_kind_.find(kind);
  return found == by_kind_.end() ? kNone : found->second;
}

int64_t Run::total(const std::string& kind) const {
  int64_t sum = 0;
  for (const Event& event : all(kind)) sum += event.count;
  return sum;
}

int64_t Run::most(std::string_view kind) const {
  int64_t largest = 0;
  for (const ProcessLog& process : processes) {
    for (const Event& event : process.events) {
      if (event.kind == kind) largest = std::max(largest, event.count);
    }
  }
  return largest;
}

bool Run::crashed_at(const Event& event) const {
  return std::any_of(all("crash").begin(), all("crash").end(),
                     [&](const Event& crash) { return crash.path == event.path && crash.line == event.line; });
}

const std::string& RunFindings::source(const std::string& path) {
  const auto [found, is_new] = sources_.try_emplace(path);
  try {
    if (is_new && path.starts_with('/') && std::filesystem::is_regular_file(path)) found->second = read_file(path);
  } catch (const Error&) {
    // The finding stands without its snippet.
  }
  return found->second;
}

std::string RunFindings::lines_around(const Event& event, int reach) {
  const Lines lines(source(event.path));
  std::string text;
  for (int line = std::max(1, event.line - reach); line <= std::min(lines.count(), event.line + reach); ++line) {
    text.append(lower(lines.text(line))).append("\n");
  }
  return text;
}

void RunFindings::add(const Rule& rule, Level level, const Event& event, std::string message, std::string remedy) {
  if (!event.library.empty()) message += ", in " + event.library;
  const std::string_view text = event.line > 0 ? std::string_view(source(event.path)) : "";
  std::string path = event.path.empty() ? run_.rehearsal.command.front() : event.path;
  if (event.path.starts_with('/'))
    path = std::filesystem::path(path).lexically_proximate(std::filesystem::current_path());
  Recorder recorder(path, text, run_.rehearsal.check);
  uint32_t offset = 0;
  if (event.line >= 1 && event.line <= recorder.lines().count()) {
    const std::string_view line = recorder.lines().text(event.line);
    offset = trim(line).empty() ? recorder.lines().start(event.line) : trim(line).data() - text.data();
  }
  recorder.report(rule, level, offset, std::move(message), std::move(remedy));
  for (Finding& finding : recorder.take().findings) {
    finding.line = std::max(event.line, 1);
    findings_.push_back(std::move(finding));
  }
}

std::vector<Finding> RunFindings::take() {
  sort_findings(findings_);
  return std::move(findings_);
}

std::string times(int64_t count) { return count > 1 ? std::format(" ({} times)", count) : ""; }

}  // namespace offramp
