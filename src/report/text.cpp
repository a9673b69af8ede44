
#include <algorithm>
#include <array>
#include <format>
#include <map>

#include "report/formats.h"
#include "report/rule.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr size_t kScreenLines = 24;

// How many findings of each rule are shown.
struct TextDetail {
  size_t rewrites;
  size_t others;
};

using RuleGroups = std::map<std::pair<Level, std::string_view>, std::vector<const Finding*>>;

class TextPrinter {
 public:
  explicit TextPrinter(bool colour) : colour_(colour) {}

  [[nodiscard]] std::string paint(std::string_view style, std::string_view text) const {
    return colour_ ? std::format("\x1b[{}m{}\x1b[0m", style, printable(text)) : printable(text);
  }

  [[nodiscard]] std::string blocker(const Finding& finding) const {
    return std::format("\n{}: {} {}\n{}{}", place(finding), label(finding), printable(finding.message),
                       excerpt(finding), remedy(finding));
  }

  // A title and as many findings as `detail` allows for each rule. With none, one line for each rule.
  [[nodiscard]] std::string groups(const RuleGroups& rules, TextDetail detail) const {
    std::string text;
    bool after_title_alone = false;
    bool cut = false;
    for (const auto& [key, findings] : rules) {
      const Finding& first = *findings.front();
      const Rule* rule = find_rule(first.rule);
      const size_t count = std::min(first.level == Level::Auto ? detail.rewrites : detail.others, findings.size());
      text += std::format("{}{} {} ({}{})\n", count == 0 && after_title_alone ? "" : "\n", label(first),
                          printable(rule != nullptr ? rule->title : first.rule), findings.size(),
                          count == 0 ? ", first at " + place(first) : "");
      for (size_t i = 0; i < count; ++i) {
        text += std::format("  {}: {}\n", place(*findings[i]), printable(findings[i]->message));
        const bool last_with_remedy = i + 1 == count || findings[i + 1]->remedy != findings[i]->remedy;
        if (last_with_remedy && first.level != Level::Auto) text += remedy(*findings[i]);
      }
      if (count > 0 && count < findings.size()) text += std::format("  and {} more\n", findings.size() - count);
      after_title_alone = count == 0;
      cut = cut || count < findings.size();
    }
    return cut ? text + "\nA report (-r DIR) lists every finding with its remedy.\n" : text;
  }

 private:
  [[nodiscard]] std::string place(const Finding& finding) const {
    return paint("1", std::format("{}:{}:{}", finding.path, finding.line, finding.column));
  }

  [[nodiscard]] std::string label(const Finding& finding) const {
    constexpr std::array<std::string_view, kLevels.size()> kStyles = {"1;31", "1;32", "1;33", "1;36"};
    return std::format("{} [{}]", paint(kStyles.at(static_cast<size_t>(finding.level)), level_name(finding.level)),
                       printable(finding.rule));
  }

  [[nodiscard]] std::string remedy(const Finding& finding) const {
    return finding.remedy.empty() ? "" : std::format("    {} {}\n", paint("1", "fix:"), printable(finding.remedy));
  }

  // The source line, and a caret if the text before it is plain enough to be measured.
  [[nodiscard]] std::string excerpt(const Finding& finding) const {
    const std::string_view code = trim(finding.snippet);
    if (code.empty()) return "";
    const std::string gutter = std::format("{:>6} |", finding.line);
    std::string text = std::format("{} {}\n", paint("2", gutter), printable(code));
    const auto before = static_cast<size_t>(finding.column - 1 - (code.data() - finding.snippet.data()));
    const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
    if (before < code.size() && std::all_of(code.begin(), code.begin() + before, is_plain)) {
      text += std::format("{} {:>{}}\n", paint("2", std::format("{:>{}}", "|", gutter.size())), "^", before + 1);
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

  // Detail gives way until the report fits one screen: that of rewrites first, and the rest only in a clean project.
  const bool clean = report.count(Level::Manual) + report.count(Level::Auto) == 0;
  std::string text;
  for (const TextDetail detail : {TextDetail{5, 5}, {0, 3}, {0, 2}, {0, 1}, {0, 0}}) {
    text = std::format("{}{}{}", opening, printer.groups(rules, detail), closing);
    const size_t lines = std::ranges::count(text, '\n');
    if (lines <= kScreenLines || (!clean && detail.rewrites == 0)) break;
  }
  return text;
}

}  // namespace offramp
