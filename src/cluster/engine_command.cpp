#include "cluster/engine_command.h"

#include <unistd.h>

#include <algorithm>
#include <format>

#include "cluster/addresses.h"
#include "cluster/rank_variables.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

using Words = std::vector<std::string>;

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

// torchrun fills in ${local_rank} and may drop `--`. srun and mpirun start another program after `:`. mpirun also
// takes its own settings from anywhere, and drops empty words.
bool engine_would_read(std::string_view engine, const std::string& word) {
  if (engine == "torchrun") return word.contains("${local_rank}") || word == "--";
  if (engine == "slurm") return word == ":";
  return engine == "mpirun" && (word.empty() || word == ":" || (word.starts_with('-') && word.ends_with("mca")) ||
                                one_of(word, {"-am", "--am", "-tune", "--tune", "-app", "--app"}));
}

// `+`, then the word with each byte but letters and digits as %XX.
std::string encoded_word(std::string_view word) {
  std::string text = "+";
  for (const unsigned char c : word) text += std::isalnum(c) != 0 ? std::string(1, c) : std::format("%{:02X}", c);
  return text;
}

Words rank_launcher(const Launch& request, const std::vector<Machine>& machines) {
  Words words = {std::filesystem::read_symlink("/proc/self/exe"), "launch"};
  const auto flag = [&](const char* name, const std::string& value) {
    if (!value.empty()) append(words, {name, value});
  };
  const auto path_flag = [&](const char* name, const std::filesystem::path& path) {
    if (!path.empty()) flag(name, std::filesystem::absolute(path));
  };
  flag("--to", std::string(request.target.name()));
  flag("--chip", request.choice.chip);
  flag("--mode", request.choice.mode);
  flag("--framework", request.framework);
  path_flag("--rank-table", request.rank_table);
  path_flag("--log-dir", request.log_folder);
  path_flag("--set-env", request.set_env);
  if (request.grace_seconds != Launch().grace_seconds) flag("--grace", std::format("{}", request.grace_seconds));
  // torchrun tells its processes where to meet, and in Slurm's list of nodes they find it themselves.
  if (request.via != "torchrun") {
    const bool needs_address = request.via == "mpirun" && machines.size() > 1;
    flag("--master-addr", needs_address ? master_address(request, machines.front().address) : request.master_address);
    if (const int port = chosen_master_port(request); port != 0) flag("--master-port", std::to_string(port));
  }
  flag("--started-by", request.via);
  const bool encode = std::ranges::any_of(
      request.command, [&](const std::string& word) { return engine_would_read(request.via, word); });
  if (encode) words.emplace_back("--encoded");
  words.emplace_back("--");
  for (const std::string& word : request.command) words.push_back(encode ? encoded_word(word) : word);
  return words;
}

std::string checked_host(const std::string& host) {
  if (!is_host_name(host)) throw Error(std::format("the server \"{}\" cannot be used as a host name", host));
  return host;
}

// One machine means this one, unless --hosts names it.
bool is_local(const Launch& request, const std::vector<Machine>& machines) {
  return machines.size() == 1 && request.hosts.empty();
}

Words torchrun_options(const Launch& request, const std::vector<Machine>& machines) {
  const int own = own_machine(request, machines), port = chosen_master_port(request);
  const bool alone = machines.size() == 1;
  return {std::format("--nnodes={}", machines.size()),
          std::format("--node_rank={}", own),
          std::format("--nproc_per_node={}", machines[own].slots.size()),
          "--master_addr=" +
              (alone && request.master_address.empty() ? kLoopback : master_address(request, machines[0].address)),
          std::format("--master_port={}", port != 0 ? port
                                          : alone   ? free_port()
                                                    : kUsualMasterPort),
          "--no_python"};
}

// What a rank on another machine would otherwise lack: the paths, and the settings of the frameworks and vendors.
Words forwarded_variables() {
  const std::string listed = installation_fact("forwarded_variables");
  const auto patterns = split(listed, ',');
  Words names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(split(*entry, '=').front());
    const auto fits = [&](std::string_view pattern) { return fits_pattern(name, pattern); };
    if (std::ranges::any_of(patterns, fits)) names.push_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

Words mpirun_options(const Launch& request, const std::vector<Machine>& machines) {
  const bool local = is_local(request, machines);
  Words hosts;
  for (const Machine& machine : machines) {
    hosts.push_back(std::format("{}:{}", local ? "localhost" : checked_host(machine.address), machine.slots.size()));
  }
  // By default each rank, with its loader's workers, would be bound to one core.
  Words words = {
      "-n", std::to_string(rank_count(machines)), "--host", join(hosts, ","), "--map-by", "slot", "--bind-to", "none"};
  for (const std::string& name : local ? Words() : forwarded_variables()) append(words, {"-x", name});
  return words;
}

// Those that sbatch takes too.
Words slurm_resources(const Launch& request, const std::vector<Machine>& machines) {
  size_t most = 0;
  Words hosts;
  for (const Machine& machine : machines) {
    most = std::max(most, machine.slots.size());
    if (!is_local(request, machines) && !machine.name.empty()) hosts.push_back(checked_host(machine.name));
  }
  if (in_rehearsal()) {
    const std::string node = from_environment("SLURMD_NODENAME"), host = own_host_name();
    hosts = {node.empty() ? host.substr(0, host.find('.')) : node};
  }
  Words words = {std::format("--nodes={}", machines.size()), std::format("--ntasks={}", rank_count(machines)),
                 std::format("--ntasks-per-node={}", most)};
  if (!hosts.empty()) words.push_back("--nodelist=" + join(hosts, ","));
  return words;
}

Words srun_options(const Launch& request, const std::vector<Machine>& machines) {
  Words words = slurm_resources(request, machines);
  if (!request.rank_table.empty() && machines.size() > 1) {
    // Slurm sorts a list of nodes, unless it names the node of each task.
    Words hosts;
    for (const Machine& machine : machines) hosts.insert(hosts.end(), machine.slots.size(), machine.name);
    words = {std::format("--ntasks={}", hosts.size()), "--distribution=arbitrary", "--nodelist=" + join(hosts, ",")};
  }
  words.emplace_back("--kill-on-bad-exit=1");
  return words;
}

}  // namespace

Words engine_command(const Launch& request, const std::vector<Machine>& machines) {
  Words words = {request.via == "slurm" ? "srun" : request.via};
  const auto options = request.via == "torchrun" ? torchrun_options
                       : request.via == "mpirun" ? mpirun_options
                                                 : srun_options;
  append(words, options(request, machines));
  append(words, request.via_arguments);
  // Otherwise torchrun takes a flag of the command for a short form of its own.
  if (request.via == "torchrun") words.emplace_back("--");
  append(words, rank_launcher(request, machines));
  return words;
}

std::string engine_script(const Launch& request, const std::vector<Machine>& machines) {
  std::string script;
  if (request.via == "slurm") {
    script = "#!/bin/bash\n#SBATCH --job-name=offramp\n";
    for (const std::string& option : slurm_resources(request, machines)) script += "#SBATCH " + option + "\n";
    const std::string extra = shell_line(request.via_arguments);
    if (extra.contains("\n")) throw Error("a batch script cannot hold a --via-arg of several lines");
    if (!extra.empty()) script += "#SBATCH " + extra + "\n";
  }
  return script + shell_line(engine_command(request, machines)) + "\n";
}

Words decoded_command(const Words& words) {
  Words command;
  for (const std::string& word : words) {
    std::string& plain = command.emplace_back();
    for (size_t at = 1; at < word.size(); at += word[at] == '%' ? 3 : 1) {
      plain += word[at] == '%' ? static_cast<char>(std::stoi(word.substr(at + 1, 2), nullptr, 16)) : word[at];
    }
  }
  return command;
}

}  // namespace offramp
