
#include <algorithm>
#include <format>
#include <ranges>

#include "rules/project/check.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kNvidiaTool({
    .id = "nvidia-tool",
    .title = "A command that comes with NVIDIA's driver or toolkit",
    .reason = "It is not installed on the target, so the script stops or counts no cards.",
    .example = "# run.sh\ncards=$(nvidia-smi -L | wc -l)\n",
    .source = "cann,gaudi-docs",
});

// The row of data/<vendor>/tools.tsv that has the counterpart of a program, if it is NVIDIA's.
std::string_view job_of_tool(std::string_view program) {
  const std::string_view name = split(program, '/').back();
  if (one_of(name, {"nvidia-smi", "nvtop", "nvitop", "gpustat"})) return "monitor";
  if (one_of(name, {"nsys", "ncu", "nvprof"})) return "profiler";
  return name == "nvcc" ? "compiler" : "";
}

bool starts_another(std::string_view word) {
  return one_of(word, {"srun", "sudo", "time", "watch", "nohup", "exec", "env", "timeout", "ssh", "xargs", "nice",
                       "mpirun", "numactl"});
}

// The program that a command runs, past any that only start another.
std::string_view program_of(const std::vector<std::string_view>& words) {
  if (!starts_another(words.front())) return words.front();
  for (const auto [previous, word] : words | std::views::pairwise) {
    const bool is_argument = word.find_first_of("-$0123456789") == 0 || word.contains("=") || previous == "ssh" ||
                             (previous.starts_with('-') && previous.size() == 2);
    if (!job_of_tool(word).empty() || !(is_argument || starts_another(word))) return word;
  }
  return words.front();
}

const FileRule kCheckNvidiaTools([](FileCheck& file) {
  std::set<std::string_view> probed;
  for (const Outline::Command& command : file.outline.commands) {
    const bool probes = one_of(command.words.front(), {"command", "which", "type", "hash"});
    if (probes || command.tested) probed.insert(probes ? command.words.back() : command.words.front());
  }
  for (const Outline::Command& command : file.outline.commands) {
    const std::string_view program = program_of(command.words);
    const std::string_view name = split(program, '/').back();
    const std::string_view job = job_of_tool(program);
    if (job.empty()) continue;
    const std::string message = std::format("`{}` works with NVIDIA cards alone", name);
    const std::string remedy = file.vendor_advice(job);
    const bool only_shown = name == "nvidia-smi" && command.words.size() == 1 && !command.captured;
    if (probed.contains(program)) {
      file.report(kNvidiaTool, Level::Review, file.offset(program),
                  message + ", so the script takes its branch for a machine without them", remedy);
    } else if (only_shown && file.target.vendor != Vendor::Portable) {
      const std::string_view counterpart = (*file.target.data("tools").find("monitor"))["command"];
      file.edit(kNvidiaTool, program, message, remedy, {file.replacing(program, std::string(counterpart))});
    } else {
      file.report(kNvidiaTool, Level::Manual, file.offset(program), message, remedy);
    }
  }
});

}  // namespace
}  // namespace offramp
