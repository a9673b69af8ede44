
#include <algorithm>
#include <format>

#include "rules/project/check.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kGpuContainer({
    .id = "gpu-container",
    .title = "A container that is made for NVIDIA cards",
    .reason = "The image must hold the vendor's libraries, and the runtime must pass the vendor's devices in.",
    .example = "# Dockerfile\nFROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n",
    .source = "cann,gaudi-docs",
});

bool is_gpu_image(const std::string& image) {
  return image.contains("nvidia/") || image.contains("cuda") || image.contains("-gpu") ||
         image.starts_with("pytorch/pytorch");
}

void report_container(FileCheck& file, std::string_view place, const std::string& message, std::string_view topic) {
  file.report(kGpuContainer, Level::Manual, file.offset(place), message, file.vendor_advice(topic));
}

bool is_gpu_flag(std::string_view word) {
  return one_of(split(word, '=').front(), {"--gpus", "--nv"}) || word.ends_with("=nvidia") || word == "nvidia";
}

const FileRule kCheckContainers([](FileCheck& file) {
  for (const Outline::Setting& setting : file.outline.settings) {
    if (setting.origin != Outline::Setting::Origin::Config) continue;
    const std::string_view last = split(setting.key, '.').back();
    if ((setting.key == "from" || last == "image") && setting.value.contains("/") &&
        is_gpu_image(lower(setting.value))) {
      // Outside a Dockerfile, `image` may be a picture, or a record of an earlier run.
      file.report(kGpuContainer, setting.key == "from" ? Level::Manual : Level::Review, file.offset(setting.value),
                  std::format("The image `{}` is built for CUDA", setting.value), file.vendor_advice("image"));
    } else if (setting.key.ends_with("nvidia.com/gpu") ||
               (one_of(last, {"runtime", "driver"}) && setting.value == "nvidia")) {
      report_container(file, setting.value, "This asks for NVIDIA cards", "runtime");
    }
  }
  for (const Outline::Command& command : file.outline.commands) {
    const auto& words = command.words;
    const auto engine = std::ranges::find_if(words, [](std::string_view word) {
      return one_of(word, {"docker", "nvidia-docker", "podman", "singularity", "apptainer"});
    });
    const auto flag =
        engine != words.end() && *engine == "nvidia-docker" ? engine : std::find_if(engine, words.end(), is_gpu_flag);
    if (flag != words.end())
      report_container(file, *flag, std::format("`{}` passes NVIDIA cards in", *flag), "runtime");
  }
});

}  // namespace
}  // namespace offramp
