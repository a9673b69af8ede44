#include "redirect/run.h"

#include <unistd.h>

#include <cstdlib>
#include <format>
#include <map>
#include <set>

#include "source/names.h"
#include "targets/cuda_api.h"
#include "targets/environment.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"
#include "wrap/events.h"

namespace offramp {
namespace {

void carry_variables_over(const Target& target, std::vector<Finding>& findings) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  for (const std::string& entry : entries) {
    const std::string name = entry.substr(0, entry.find('='));
    const std::string value = entry.substr(std::min(entry.size(), name.size() + 1));
    const VariableVerdict verdict = judge_variable(name, value, target);
    if (verdict.action == VariableVerdict::Action::Keep || verdict.guessed) continue;
    // The target's own variable wins.
    if (verdict.action == VariableVerdict::Action::Rename) setenv(verdict.name.c_str(), value.c_str(), 0);
    findings.push_back({.rule = std::string(kEnvironmentRule.id),
                        .level = verdict.level,
                        .path = std::string(kInheritedEnvironment),
                        .message = verdict.message,
                        .remedy = verdict.remedy});
  }
  if (target.mode != Mode::Eager || has_quirk(target, "lazy_by_default")) export_mode(target);
  for (const Row& row : table("library-switches").rows()) {
    if (row["target"] == target.name()) setenv(std::string(row.key()).c_str(), std::string(row["value"]).c_str(), 0);
  }
}

std::map<std::string, std::string> redirection_settings(const CheckOptions& options) {
  const Target& target = options.target;
  std::vector<std::string_view> aware = {(*target.facts)["package"], "offramp"};
  for (const Row& row : table("torch/device-libraries").rows()) {
    if (row["devices"] != "torch") aware.push_back(row.key());
  }
  // Nor is there anything to gain in NVIDIA's own libraries.
  for (const Row& row : table("torch/cuda-api").rows()) {
    if (row.lists("when", "import")) aware.push_back(row.key());
  }
  std::set<std::string_view> prefixes;
  for (const Row& row : target.data("environment").rows())
    prefixes.insert(row.key().substr(0, row.key().find_first_of("_*")));
  std::string flags =
      std::format("--to {} --chip {} --torch {}", target.name(), target.chip->key(), target.torch.text());
  if (target.mode != Mode::Eager) flags += target.mode == Mode::Lazy ? " --mode lazy" : " --mode compile";
  if (options.count_redirects) flags += " --count";
  for (const std::string& rule : options.ignored_rules) flags += " --ignore " + rule;
  const auto built = std::filesystem::last_write_time("/proc/self/exe").time_since_epoch().count();
  return {{"flags", flags},
          {"build", std::to_string(built)},

          {"target", std::string(target.name())},
          {"device", std::string(target.device())},
          {"backend", std::string(target.backend())},
          {"package", std::string(owner_of((*target.facts)["module"]))},
          {"jit_compile", std::string((*target.chip)["jit_compile"])},
          {"aware", join(aware, ",")},
          {"variables", join(prefixes, ",")}};
}

Level level_named(std::string_view name) {
  for (const Level level : {Level::Auto, Level::Review, Level::Advice}) {
    if (level_name(level) == name) return level;
  }
  return Level::Manual;
}

}  // namespace

std::unique_ptr<Session> open_redirection(const CheckOptions& options, std::vector<Finding>& findings) {
  if (options.target.vendor == Vendor::Portable) throw Error("run needs --to ascend or --to gaudi");
  carry_variables_over(options.target, findings);
  return std::make_unique<Session>("offramp.redirect", redirection_settings(options));
}

void add_redirections(const std::filesystem::path& session, Report& report) {
  // The event's kind is the rule, its subject the level and column, and its detail the message and remedy.
  using Site = std::tuple<std::string, int, std::string, std::string, std::string, std::string>;
  std::map<Site, int64_t> counts;
  for (const ProcessLog& log : read_events(session)) {
    for (const Event& event : log.events) {
      if (event.kind == "no-vendor") throw Error(event.detail);
      counts[{event.path, event.line, event.kind, event.subject, event.detail, event.library}] += event.count;
    }
  }
  int64_t redirects = 0;
  for (const auto& [site, count] : counts) {
    const auto& [path, line, rule, subject, detail, library] = site;
    const auto place = split(subject, ' ');
    const size_t cut = detail.find('\x1f');
    const Level level = level_named(place.front());
    if (level == Level::Auto) redirects += count;
    report.findings.push_back(
        {.rule = rule,
         .level = level,
         .path = path.empty()
                     ? library.substr(0, library.rfind(':'))
                     : std::filesystem::path(path).lexically_proximate(std::filesystem::current_path()).native(),
         .line = std::max(line, 1),
         .column = leading_number<int>(place.back()),
         .message = std::format("{}{} ({} {})", detail.substr(0, cut), library.empty() ? "" : ", in " + library, count,
                                count == 1 ? "time" : "times"),
         .remedy = detail.substr(cut + 1)});
  }
  sort_findings(report.findings);
  if (redirects > 0) report.summary.emplace_back("redirects", redirects);
}

}  // namespace offramp
