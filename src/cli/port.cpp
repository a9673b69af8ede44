#include <memory>

#include "cli/project_flags.h"
#include "report/output.h"
#include "util/error.h"

namespace offramp {
namespace {

struct PortFlags : ProjectFlags {
  PortOutput output;
  bool diff = false;
};

int run_port(PortFlags& flags, const CLI::App& app) {
  flags.finish(app);
  if (flags.output.copy.empty() && !flags.output.in_place && !flags.diff) {
    throw Error("say where the port goes: -o DIR, --diff or --in-place");
  }
  flags.job.wants_diff = flags.diff || !flags.report_folder.empty();
  Report report = port_project(flags.job, flags.output);
  // Stdout holds one thing, for a program to read: the diff, or a report in another format than text.
  const bool prints_diff = flags.diff && flags.format == "text";
  if (prints_diff) print_diff(report.diff, stdout);
  if (flags.diff && !prints_diff) report.summary.emplace_back("diff", report.diff);
  flags.deliver(report, prints_diff ? stderr : stdout);
  return report.count(Level::Manual) > 0 ? 1 : 0;
}

const Command kPortCommand("port", "Rewrite a project for the target", [](CLI::App& app) {
  const auto flags = std::make_shared<PortFlags>();
  flags->add_to(app);
  CLI::Option* copy =
      add_path_option(app, "-o,--output", flags->output.copy, "Write a ported copy to this new or empty folder");
  app.add_flag("--diff", flags->diff, "Print the changes as a patch");
  app.add_flag("--in-place", flags->output.in_place, "Change the input's own files")->excludes(copy);
  app.add_flag("--force", flags->output.force, "With --in-place, also overwrite what git cannot restore");
  app.footer("Example: offramp port my-project --to ascend -o ported");
  return Action([flags, &app] { return run_port(*flags, app); });
});

}  // namespace
}  // namespace offramp
