#include <memory>

#include "cli/command.h"
#include "project/settings.h"
#include "rehearsal/device_build.h"
#include "rehearsal/rehearsal.h"
#include "report/output.h"
#include "util/error.h"
#include "util/files.h"

namespace offramp {
namespace {

struct RehearseFlags {
  TargetChoice target;
  Rehearsal rehearsal;
  std::string report_folder;
};

int run_rehearse(RehearseFlags& flags) {
  const Settings settings = Settings::find(std::filesystem::current_path());
  flags.rehearsal.check = {.target = Target::choose(settings.under(flags.target)),
                           .ignored_rules = settings.ignored_rules};
  // Before the run, which may be long.
  if (!flags.report_folder.empty()) make_folder(flags.report_folder);
  const auto [report, status] = rehearse(flags.rehearsal);
  if (!flags.report_folder.empty()) write_report_files(report, flags.report_folder);
  print_text(report, stderr);
  return status != 0 ? status : static_cast<int>(report.count(Level::Manual) > 0);
}

const Command kRehearseCommand("rehearse", "Run a training command on a simulated device", [](CLI::App& app) {
  const auto flags = std::make_shared<RehearseFlags>();
  Rehearsal& rehearsal = flags->rehearsal;
  const CLI::Range positive(1, std::numeric_limits<int>::max(), "N");
  add_target_flags(app, flags->target);
  app.add_option("--devices", rehearsal.devices, "How many devices the machine has (default: 2)")
      ->check(CLI::Range(1, kMostSimulatedDevices));
  app.add_option("--batches", rehearsal.batches, "End each pass over a DataLoader after N batches")->check(positive);
  app.add_option("--steps", rehearsal.steps, "Stop after N optimizer steps, or N backward() calls if there is none")
      ->check(positive);
  app.add_option("-r,--report", flags->report_folder, "Write report.json and the other reports to this folder")
      ->type_name("PATH");
  app.add_option("COMMAND", rehearsal.command, "The command and its arguments, after --")->required();
  app.positionals_at_end();
  app.footer("Example: offramp rehearse --to ascend --batches 2 -- python train.py");
  return Action([flags] { return run_rehearse(*flags); });
});

// For python/offramp/rehearsal/library.py. It prints the library's path or, with status 2, why there is none.
const Command kBuildDeviceCommand("build-device", "", [](CLI::App& app) {
  const auto folders = std::make_shared<std::pair<std::string, std::string>>();
  app.group("");
  app.add_option("SESSION", folders->first)->required();
  app.add_option("TORCH", folders->second)->required();
  return Action([folders] {
    try {
      write_stream(stdout, device_library(folders->second, folders->first).native());
      return 0;
    } catch (const std::exception& error) {
      write_stream(stdout, error.what());
      return 2;
    }
  });
});

}  // namespace
}  // namespace offramp
