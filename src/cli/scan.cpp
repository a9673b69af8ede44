#include <memory>

#include "cli/project_flags.h"
#include "project/folder.h"
#include "util/error.h"

namespace offramp {
namespace {

struct ScanFlags : ProjectFlags {
  std::filesystem::path output;
};

int run_scan(ScanFlags& flags, const CLI::App& app) {
  namespace fs = std::filesystem;
  flags.finish(app);
  if (!flags.output.empty()) {
    const fs::path input = fs::weakly_canonical(fs::absolute(flags.job.input));
    flags.report_folder = flags.job.huawei_spelling ? flags.output / input.filename() : flags.output;
    if (lies_within(fs::weakly_canonical(fs::absolute(flags.report_folder)), input)) {
      throw Error("the output folder " + flags.report_folder.string() + " lies inside the input");
    }
  }
  flags.job.wants_diff = !flags.report_folder.empty();
  const Report report = scan_project(flags.job);
  flags.deliver(report, stdout);
  return report.count(Level::Manual) + report.count(Level::Auto) > 0 ? 1 : 0;
}

const Command kScanCommand("scan", "Tell what will break on the target, and what to do about it", [](CLI::App& app) {
  const auto flags = std::make_shared<ScanFlags>();
  flags->add_to(app);
  add_path_option(app, "-o,--output", flags->output, "As -r; with -i, the reports go to PATH/<input name>")
      ->excludes("--report");
  app.footer("Example: offramp scan my-project --to ascend -r report");
  return Action([flags, &app] { return run_scan(*flags, app); });
});

}  // namespace
}  // namespace offramp
