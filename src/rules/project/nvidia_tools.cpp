
#include <algorithm>
#include <format>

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

// The program that a command runs, past any that only start another.
std::string_view program_of(const std::vector<std::string_view>& words) {
  if (!one_of(words.front(), {"srun", "sudo", "time", "watch", "nohup", "exec", "env"})) return words.front();
  const auto program = std::find_if(words.begin() + 1, words.end(), [](std::string_view word) {
    return !word.starts_with('-') && !word.contains("=") && !is_digits(word);
  });
  return program == words.end() ? words.front() : *program;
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
    const bool monitors = one_of(name, {"nvidia-smi", "nvtop", "nvitop", "gpustat"});
    const bool profiles = one_of(name, {"nsys", "ncu", "nvprof"});
    if (!monitors && !profiles && name != "nvcc") continue;
    const std::string message = std::format("`{}` works with NVIDIA cards alone", name);
    const std::string remedy = file.vendor_advice(monitors ? "monitor" : profiles ? "profiler" : "compiler");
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
