#include "cluster/launch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <format>
#include <memory>

#include "cluster/cann.h"
#include "cluster/engine_command.h"
#include "cluster/rank_output.h"
#include "cluster/rank_variables.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/files.h"
#include "util/shell.h"
#include "util/text.h"
#include "wrap/supervisor.h"

namespace offramp {
namespace {

// An engine hides which rank failed first, and torchrun its status too. So the launcher around the engine names a
// folder in this variable, and the first rank on that machine to fail leaves "STATUS REPORT" there.
constexpr const char* kFailureVariable = "OFFRAMP_LAUNCH_FAILURES";
constexpr const char* kFailureFile = "first";

std::chrono::milliseconds milliseconds(double seconds) {
  return std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000));
}

// CANN's script, if it is to be sourced.
std::filesystem::path needed_script(const Launch& request) {
  if (in_rehearsal()) return {};
  if (!request.set_env.empty()) return request.set_env;
  return request.target.vendor == Vendor::Ascend && !cann_is_set_up() ? find_set_env() : "";
}

// The folder of the TensorFlow adapter, if it is to go on PYTHONPATH.
std::string needed_adapter(const Launch& request) {
  if (in_rehearsal() || request.target.vendor != Vendor::Ascend || request.framework == "pytorch") return "";
  const std::string folder = from_environment(installation_fact("ascend.adapter_variable"));
  return std::string_view(":" + from_environment("PYTHONPATH") + ":").contains(":" + folder + ":") ? "" : folder;
}

std::string ranks_script(const Launch& request, const std::vector<Variables>& ranks) {
  std::string script;
  if (const auto file = needed_script(request); !file.empty()) script += shell_line({"source", file}) + "\n";
  if (const std::string folder = needed_adapter(request); !folder.empty()) {
    script += std::format("export PYTHONPATH={}${{PYTHONPATH:+:$PYTHONPATH}}\n", shell_line({folder}));
  }
  for (const Variables& variables : ranks) {
    std::vector<std::string> words = {"env"};
    for (const auto& [name, value] : variables) {
      if (value.empty()) words.insert(words.begin() + 1, {"-u", name});
      if (!value.empty()) words.push_back(name + "=" + value);
    }
    words.insert(words.end(), request.command.begin(), request.command.end());
    script += shell_line(words) + " &\n";
  }
  return script + "wait\n";
}

std::string failure_report(int rank, const Supervisor::Ending& ending, bool is_first, const std::string& last_lines) {
  const std::string cause =
      ending.signal == 0 ? "" : std::format(" (signal {}: {})", ending.signal, strsignal(ending.signal));
  return std::format("{}{}offramp: rank {} failed{}, with status {}{}\n",
                     last_lines.empty() ? "" : std::format("offramp: the last output of rank {}:\n", rank), last_lines,
                     rank, is_first ? " first" : "", ending.status, cause);
}

int run_ranks(Supervisor& supervisor, const Launch& request, const Placement& placement,
              const std::vector<Variables>& variables) {
  const std::filesystem::path failures = request.started_by.empty() ? "" : from_environment(kFailureVariable);
  unsetenv(kFailureVariable);
  std::vector<int> ranks;
  for (const Slot& slot : placement.slots) ranks.push_back(slot.rank);
  RankOutput output(ranks, request.log_folder);
  for (size_t i = 0; i < ranks.size(); ++i) {
    supervisor.start(request.command, [&] {
      for (const auto& [name, value] : variables[i]) {
        value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
      }
      output.connect(i);
      if (i > 0) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    });
  }
  output.start();
  bool reports_outward = false;
  const Supervisor::Ending ending = supervisor.wait([&](size_t) {
    reports_outward = !failures.empty() && mknod((failures / kFailureFile).c_str(), S_IFREG | 0600, 0) == 0;
  });
  output.finish();
  if (!ending.failed) return ending.status;
  // A launcher of one rank among several cannot tell whether another failed before it.
  const bool is_first = reports_outward || ranks.size() > 1;
  const std::string report =
      failure_report(ranks[*ending.failed], ending, is_first, is_first ? output.last_lines(*ending.failed) : "");
  if (reports_outward) {
    write_file(failures / kFailureFile, std::format("{} {}", ending.status, report));
  } else {
    std::fputs(report.c_str(), stderr);
  }
  return ending.status;
}

int run_engine(Supervisor& supervisor, const std::vector<std::string>& command) {
  std::string folder = std::filesystem::temp_directory_path() / "offramp-launch-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail_on_file("create", folder, errno);
  const auto remove = [](const std::string* path) {
    std::error_code ignored;
    std::filesystem::remove_all(*path, ignored);
  };
  const std::unique_ptr<const std::string, decltype(remove)> removal(&folder, remove);
  setenv(kFailureVariable, folder.c_str(), 1);
  supervisor.start(command);
  const Supervisor::Ending ending = supervisor.wait();
  const std::filesystem::path file = std::filesystem::path(folder) / kFailureFile;
  const std::string failure = ending.failed && std::filesystem::exists(file) ? read_file(file) : "";
  if (failure.empty()) return ending.status;
  std::fputs(failure.substr(failure.find(' ') + 1).c_str(), stderr);
  return std::stoi(failure);
}

void check_launch(const Launch& request) {
  if (request.target.vendor == Vendor::Portable) throw Error("launch needs one chip: --to ascend or --to gaudi");
  if (request.target.vendor == Vendor::Gaudi && request.framework == "tensorflow") {
    throw Error("Gaudi's software no longer supports TensorFlow");
  }
  if (request.nodes > 0 && request.via != "slurm") throw Error("--nodes needs --via slurm; others take --hosts");
  if (!request.via.empty() && request.per_machine == 0 && request.rank_table.empty()) {
    throw Error("--via needs -n N or --rank-table FILE");
  }
}

// A rehearsal contacts no other machine, so every rank of the job runs on this one.
void keep_here(Launch& request, std::vector<Machine>& machines) {
  if (machines.size() > 1) {
    request.via.clear();
    if (request.server_id.empty() && engine_places().empty()) {
      write_stream(stderr, std::format("offramp: rehearsing the {} ranks of {} machines on this one\n",
                                       rank_count(machines), machines.size()));
      machines = {folded(machines)};
    }
  }
  request.hosts.clear();
  request.master_address.clear();
  request.via_arguments.clear();
}

}  // namespace

int launch(Launch request) {
  check_launch(request);
  if (request.encoded) request.command = decoded_command(request.command);
  std::vector<Machine> machines = job_machines(request);
  if (in_rehearsal()) keep_here(request, machines);

  if (!request.via.empty()) {
    if (request.dry_run) return write_stream(stdout, engine_script(request, machines)), 0;
    const std::vector<std::string> command = engine_command(request, machines);
    // Importing torch, as torchrun does, loads torch_npu.
    if (const auto script = needed_script(request); !script.empty() && request.via == "torchrun") source_script(script);
    return Supervisor::run(milliseconds(request.grace_seconds + 1),
                           [&](Supervisor& supervisor) { return run_engine(supervisor, command); });
  }

  const Placement placement = place(request, machines);
  if (request.dry_run) return write_stream(stdout, ranks_script(request, rank_variables(request, placement))), 0;
  if (const auto script = needed_script(request); !script.empty()) source_script(script);
  if (const std::string folder = needed_adapter(request); !folder.empty()) extend_variable("PYTHONPATH", folder, true);
  const std::vector<Variables> variables = rank_variables(request, placement);
  return Supervisor::run(milliseconds(request.grace_seconds),
                         [&](Supervisor& supervisor) { return run_ranks(supervisor, request, placement, variables); });
}

}  // namespace offramp
