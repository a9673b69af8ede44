#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "report/formats.h"
#include "report/rule.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr size_t kScreenLines = 24;
constexpr size_t kMostShownPerRule = 5;

using RuleGroups = std::map<std::pair<Level, std::string_view>, std::vector<const Finding*>>;

class TextPrinter {
 public:
  explicit TextPrinter(bool colour) : colour_(colour) {}

  [[nodiscard]] std::string paint(std::string_view style, std::string_view text) const {
    return colour_ ? fmt::format("\x1b[{}m{}\x1b[0m", style, printable(text)) : printable(text);
  }

  [[nodiscard]] std::string blocker(const Finding& finding) const {
    return fmt::format("\n{}: {} {}\n{}{}", place(finding), label(finding), printable(finding.message),
                       excerpt(finding), remedy(finding));
  }

  // A title and up to `shown` findings for each rule. With 0, one line for each rule.
  [[nodiscard]] std::string groups(const RuleGroups& rules, size_t shown) const {
    std::string text = shown == 0 && !rules.empty() ? "\n" : "";
    for (const auto& [key, findings] : rules) {
      const Finding& first = *findings.front();
      const Rule* rule = find_rule(first.rule);
      const std::string title = printable(rule != nullptr ? rule->title : first.rule);
      if (shown == 0) {
        text += fmt::format("{} {} ({}, first at {})\n", label(first), title, findings.size(), place(first));
        continue;
      }
      text += fmt::format("\n{} {} ({})\n", label(first), title, findings.size());
      const size_t count = std::min(shown, findings.size());
      for (size_t i = 0; i < count; ++i) {
        text += fmt::format("  {}: {}\n", place(*findings[i]), printable(findings[i]->message));
        const bool last_with_remedy = i + 1 == count || findings[i + 1]->remedy != findings[i]->remedy;
        if (last_with_remedy && first.level != Level::Auto) text += remedy(*findings[i]);
      }
      if (count < findings.size()) text += fmt::format("  and {} more\n", findings.size() - count);
    }
    const bool cut = std::any_of(rules.begin(), rules.end(), [&](const auto& r) { return r.second.size() > shown; });
    return cut ? text + "\nA report (-r DIR) lists every finding with its remedy.\n" : text;
  }

 private:
  [[nodiscard]] std::string place(const Finding& finding) const {
    return paint("1", fmt::format("{}:{}:{}", finding.path, finding.line, finding.column));
  }

  [[nodiscard]] std::string label(const Finding& finding) const {
    constexpr std::array<std::string_view, kLevels.size()> kStyles = {"1;31", "1;32", "1;33", "1;36"};
    return fmt::format("{} [{}]", paint(kStyles.at(static_cast<size_t>(finding.level)), level_name(finding.level)),
                       printable(finding.rule));
  }

  [[nodiscard]] std::string remedy(const Finding& finding) const {
    return finding.remedy.empty() ? "" : fmt::format("    {} {}\n", paint("1", "fix:"), printable(finding.remedy));
  }

  // The source line, and a caret if the text before it is plain enough to be measured.
  [[nodiscard]] std::string excerpt(const Finding& finding) const {
    const std::string_view code = trim(finding.snippet);
    if (code.empty()) return "";
    const std::string gutter = fmt::format("{:>6} |", finding.line);
    std::string text = fmt::format("{} {}\n", paint("2", gutter), printable(code));
    const auto before = static_cast<size_t>(finding.column - 1 - (code.data() - finding.snippet.data()));
    const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
    if (before < code.size() && std::all_of(code.begin(), code.begin() + before, is_plain)) {
      text += fmt::format("{} {:>{}}\n", paint("2", fmt::format("{:>{}}", "|", gutter.size())), "^", before + 1);
    }
    return text;
  }

  bool colour_;
};

}  // namespace

std::string format_text(const Report& report, bool colour) {
  const TextPrinter printer(colour);
  std::string opening = printer.paint("1", report.headline()) + "\n";
  RuleGroups rules;
  for (const Finding& finding : report.findings) {
    if (finding.level == Level::Manual) {
      opening += printer.blocker(finding);
    } else {
      rules[{finding.level, finding.rule}].push_back(&finding);
    }
  }
  std::string closing = report.notes.empty() || report.findings.empty() ? "" : "\n";
  for (const std::string& note : report.notes) closing += printable(note) + "\n";

  // With nothing to fix by hand, detail gives way until the report fits one screen.
  const bool blocked = report.count(Level::Manual) > 0;
  for (size_t shown = kMostShownPerRule;; --shown) {
    std::string text = fmt::format("{}{}{}", opening, printer.groups(rules, shown), closing);
    if (blocked || shown == 0 || std::count(text.begin(), text.end(), '\n') <= std::ptrdiff_t{kScreenLines})
      return text;
  }
}

}  // namespace offramp
