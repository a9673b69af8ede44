#include "redirect/run.h"

#include <unistd.h>

#include <memory>

#include "cli/command.h"
#include "project/settings.h"
#include "redirect/rewrite.h"
#include "report/output.h"
#include "rules/engine/support_module.h"
#include "util/files.h"
#include "wrap/process.h"

namespace offramp {
namespace {

struct RunFlags {
  TargetChoice target;
  std::string report_folder;
  std::vector<std::string> words;
  CheckOptions options;
  bool for_torchscript = false;
};

CheckOptions run_options(const RunFlags& flags) {
  const Settings settings = Settings::find(std::filesystem::current_path());
  return {.target = Target::choose(settings.under(flags.target)),
          .ignored_rules = settings.ignored_rules,
          .count_redirects = !flags.report_folder.empty()};
}

// A run that met nothing worth a word says nothing.
void print_if_notable(Report report) {
  std::erase_if(report.findings, [](const Finding& finding) {
    return finding.level == Level::Auto || (finding.level == Level::Advice && finding.path == kInheritedEnvironment);
  });
  if (!report.findings.empty()) print_text(report, stderr);
}

int run_redirected(const RunFlags& flags) {
  const CheckOptions options = run_options(flags);
  if (!flags.report_folder.empty()) make_folder(flags.report_folder);
  Report report{.command = "run"};
  const auto session = open_redirection(options, report.findings);
  const int status = run_command(flags.words);
  add_redirections(session->folder(), report);
  report.summary.emplace_back("command_status", status);
  if (!flags.report_folder.empty()) write_report_files(report, flags.report_folder);
  print_if_notable(report);
  return status != 0 ? status : static_cast<int>(report.count(Level::Manual) > 0);
}

const Command kRunCommand("run", "Run unedited CUDA code on the target", [](CLI::App& app) {
  const auto flags = std::make_shared<RunFlags>();
  add_target_flags(app, flags->target);
  app.add_option("-r,--report", flags->report_folder, "List every redirect, with counts, in this folder")
      ->type_name("PATH");
  app.add_option("COMMAND", flags->words, "The command and its arguments, after --")->required();
  app.positionals_at_end();
  app.footer("Example: offramp run --to ascend -- python train.py");
  return Action([flags] { return run_redirected(*flags); });
});

// `source PATH` (with the text on stdin), `variable NAME VALUE`, `support`, and for offramp.activate() `open` and
// `close SESSION`.
int answer_runtime(RunFlags& flags) {
  const std::vector<std::string>& words = flags.words;
  std::string answer;
  if (words.at(0) == "open") {
    Report report{.command = "run"};
    open_redirection(run_options(flags), report.findings)->keep();
    print_if_notable(report);
    for (char** entry = environ; *entry != nullptr; ++entry) answer.append(*entry).push_back('\0');
  } else if (words.at(0) == "close") {
    Report report{.command = "run"};
    add_redirections(words.at(1), report);
    print_if_notable(report);
  } else {
    flags.options.target = Target::choose(flags.target);
    flags.options.destination = flags.for_torchscript ? Destination::TorchScript : Destination::Process;
    answer = words.at(0) == "support"    ? SupportModule::whole(flags.options) + '\0'
             : words.at(0) == "variable" ? redirected_variable(words.at(1), words.at(2), flags.options.target)
                                         : redirected_source(words.at(1), read_file("/dev/stdin"), flags.options);
  }
  write_stream(stdout, answer);
  return 0;
}

// For python/offramp/redirect.
const Command kRedirectCommand("redirect", "", [](CLI::App& app) {
  const auto flags = std::make_shared<RunFlags>();
  app.group("");
  add_target_flags(app, flags->target);
  app.add_flag("--count", flags->options.count_redirects);
  app.add_flag("--torchscript", flags->for_torchscript);
  app.add_option("--ignore", flags->options.ignored_rules)->allow_extra_args(false);
  app.add_option("REQUEST", flags->words)->required();
  app.positionals_at_end();
  return Action([flags] { return answer_runtime(*flags); });
});

}  // namespace
}  // namespace offramp
