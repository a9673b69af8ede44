#include <format>

#include "rules/project/check.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kGpuRequest({
    .id = "gpu-request",
    .title = "A job that asks the scheduler for GPUs",
    .reason = "Each cluster names its own resources and modules, so the right spelling cannot be known from here.",
    .example = "# job.slurm\n#SBATCH --gres=gpu:8\n",
    .source = "offramp",
});

bool requests_gpus(std::string_view previous, std::string_view word) {
  const std::string_view name = split(word, '=').front();
  return name.starts_with("--gpu") || (name.starts_with("--") && name.ends_with("-per-gpu")) || name == "-G" ||
         ((name == "--gres" || previous == "--gres") && word.contains("gpu")) || word.contains("ngpus=");
}

void check_job_options(FileCheck& file, const std::vector<std::string_view>& words) {
  for (size_t i = 1; i < words.size(); ++i) {
    // The options end at the program, whose own `--gpus` is another matter, or at a comment.
    if (!words[i].starts_with('-') && (!words[i - 1].starts_with('-') || words[i - 1].contains("="))) return;
    if (!requests_gpus(words[i - 1], words[i])) continue;
    const std::string_view device = file.target.vendors().front()->device();
    file.report(
        kGpuRequest, Level::Review, file.offset(words[i]), std::format("`{}` asks for GPUs", words[i]),
        std::format("Ask for the new cards by the name that `sinfo -o %G` shows, such as --gres={}:8.", device));
  }
}

void check_modules(FileCheck& file, const std::vector<std::string_view>& words) {
  for (const std::string_view word : words) {
    if (!one_of(lower(split(word, '/').front()), {"cuda", "cudnn", "nccl", "cudatoolkit"})) continue;
    file.report(kGpuRequest, Level::Review, file.offset(word), std::format("The module `{}` is NVIDIA's", word),
                file.vendor_advice("toolkit"));
  }
}

const FileRule kCheckJobs([](FileCheck& file) {
  for (const Outline::Command& command : file.outline.commands) {
    const std::string_view program = command.words.front();
    if (one_of(program, {"#SBATCH", "#PBS", "srun", "sbatch", "salloc", "qsub"}))
      check_job_options(file, command.words);
    if (one_of(program, {"module", "ml"})) check_modules(file, command.words);
  }
});

}  // namespace
}  // namespace offramp
