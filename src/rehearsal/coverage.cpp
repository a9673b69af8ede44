// Lines that the move to the target touches, and that the rehearsal never reached.

#include <set>

#include "rehearsal/judge.h"
#include "rules/engine/support_module.h"
#include "rules/python.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kUnproven({
    .id = "rehearsal-unproven",
    .title = "A ported or flagged line that never ran",
    .reason = "A rehearsal proves only the paths that it takes.",
    .example = "if args.resume:\n    state = torch.load(args.resume, map_location='npu')\n",
    .source = "offramp",
});

struct FileCoverage {
  std::set<int> executable, ran;

  // A line with no code of its own goes with the code before it.
  [[nodiscard]] bool reached(int line) const {
    const auto after = executable.upper_bound(line);
    return after == executable.begin() || ran.contains(*std::prev(after));
  }
};

}  // namespace

bool names_target(std::string_view text, const Target& target) {
  const auto is_letter = [&](size_t i) { return i < text.size() && text[i] >= 'a' && text[i] <= 'z'; };
  for (const std::string_view word : {target.device(), target.backend(), {"htcore"}, {"device_compat"}}) {
    for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
      if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
    }
  }
  return false;
}

void judge_coverage(const Run& run, RunFindings& findings) {
  std::map<std::string, FileCoverage> files;
  for (const Event& file : run.all("file")) {
    // The port's support module has branches for every case.
    if (is_support_module(file.path)) continue;
    for (const std::string_view line : split(file.detail, ',')) {
      files[file.path].executable.insert(leading_number<int>(line));
    }
  }
  for (const Event& line : run.all("line")) {
    if (files.contains(line.path)) files[line.path].ran.insert(line.line);
  }
  std::vector<PythonSource> sources;
  for (const auto& [path, coverage] : files) {
    const std::string& text = findings.source(path);
    const auto relative = std::filesystem::path(path).lexically_relative(std::filesystem::current_path());
    sources.push_back(
        {relative.native().starts_with("..") ? path.substr(1) : relative.native(), [&text] { return text; }});
  }
  const PythonOutcome scanned = check_python(sources, run.rehearsal.check);

  auto outcome = scanned.files.begin();
  for (const auto& [path, coverage] : files) {
    std::map<int, std::string> doubts;
    const Lines lines(findings.source(path));
    for (const int line : coverage.executable) {
      if (line < 1 || line > lines.count()) continue;
      const std::string_view text = lines.text(line);
      if (names_target(lower(text.substr(0, text.find(" #"))), run.target)) doubts[line] = "it names the target";
    }
    for (const Finding& flagged : outcome++->findings) doubts[flagged.line] = "scan flags it as " + flagged.rule;
    for (const auto& [line, doubt] : doubts) {
      if (coverage.reached(line)) continue;
      findings.add(kUnproven, Level::Review, {.path = path, .line = line},
                   "unproven: this line never ran, and " + doubt, "rehearse again with options that reach it");
    }
  }
}

}  // namespace offramp
