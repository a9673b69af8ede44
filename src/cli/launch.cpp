#include "cluster/launch.h"

#include <memory>

#include "cli/command.h"
#include "cli/project_flags.h"
#include "project/settings.h"

namespace offramp {
namespace {

int run_launch(Launch& request) {
  request.choice = Settings::find(std::filesystem::current_path()).under(request.choice);
  request.target = Target::choose(request.choice);
  return launch(request);
}

const Command kLaunchCommand("launch", "Start one process per device", [](CLI::App& app) {
  const auto request = std::make_shared<Launch>();
  const CLI::Range count(1, 32768, "N");
  const CLI::IsMember engines({"torchrun", "mpirun", "slurm"});
  add_target_flags(app, request->choice);
  CLI::Option* n = app.add_option("-n", request->per_machine, "How many processes on each machine")->check(count);
  add_path_option(app, "--rank-table", request->rank_table, "Take the ranks from this HCCL table")->excludes(n);
  CLI::Option* hosts =
      app.add_option("--hosts", request->hosts, "With -n: the machines, between commas, rank 0's first");
  hosts->delimiter(',')->allow_extra_args(false)->needs(n);
  app.add_option("--nodes", request->nodes, "With -n and --via slurm: how many machines")
      ->check(count)
      ->needs(n)
      ->excludes(hosts);
  app.add_option("--server-id", request->server_id, "Which server or host this is (default: by address or name)");
  app.add_option("--master-addr", request->master_address, "Where rank 0 listens (default: its machine)");
  app.add_option("--master-port", request->master_port, "Its port")->check(CLI::Range(1, 65535, "PORT"));
  app.add_option("--framework", request->framework, "Set this framework's variables alone (default: both)")
      ->check(CLI::IsMember({"pytorch", "tensorflow"}));
  CLI::Option* via = app.add_option("--via", request->via, "Start the ranks through this engine")->check(engines);
  app.add_option("--via-arg", request->via_arguments, "One more argument for the engine; may be repeated")
      ->allow_extra_args(false)
      ->needs(via);
  add_path_option(app, "--log-dir", request->log_folder, "Also append each rank's output to rank-N.log in this folder");
  add_path_option(app, "--set-env", request->set_env, "Source this script (default: CANN's set_env.sh, if needed)");
  app.add_option("--grace", request->grace_seconds,
                 "How long ranks may take to stop before they are killed (default: 3)")
      ->check(CLI::Range(0.0, 86400.0, "SECONDS"));
  app.add_flag("--dry-run", request->dry_run, "Print the commands or the batch script, and start nothing");
  app.add_option("--started-by", request->started_by)->check(engines)->group("");
  app.add_flag("--encoded", request->encoded)->group("");
  app.add_option("COMMAND", request->command, "The command and its arguments, after --")->required();
  app.positionals_at_end();
  app.footer("Example: offramp launch --to ascend -n 8 -- python train.py");
  return Action([request] { return run_launch(*request); });
});

}  // namespace
}  // namespace offramp
