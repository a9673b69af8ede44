#include <format>

#include "rules/project/check.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kBackendSetting({
    .id = "backend-setting",
    .title = "A config or command line that asks for NCCL",
    .reason = "NCCL joins NVIDIA cards alone, and the value reaches init_process_group at run time.",
    .example = "# run.sh\ntorchrun --nproc_per_node 8 train.py --dist-backend nccl\n",
    .source = "torch-npu,gaudi-bridge,ecosystem",
});

void check_backend(FileCheck& file, const Outline::Setting& setting, const std::string& value) {
  const Target& vendor = *file.target.vendors().front();
  const std::string backend =
      replace_all(replace_all(value, "nccl", vendor.backend()), "cuda:", std::format("{}:", vendor.device()));
  const bool proven = setting.proven && setting.key.ends_with("backend");
  if (file.target.vendor == Vendor::Portable) {
    file.report(kBackendSetting, proven ? Level::Manual : Level::Review, file.offset(setting.value),
                std::format("`{}` is `{}` on every machine", setting.key, setting.value),
                std::format("Leave the choice to the script, or pass `{}` where there is no GPU.", vendor.backend()));
  } else if (proven) {
    file.edit(kBackendSetting, setting.value, std::format("`{}` is `{}` on {}", setting.value, backend, vendor.title()),
              std::format("Write `{}`.", backend), {file.replacing(setting.value, backend)});
  } else {
    file.report(kBackendSetting, Level::Review, file.offset(setting.value),
                std::format("`{}` is `{}`, which may name a process group's backend", setting.key, setting.value),
                std::format("If it does, write `{}` here and wherever the value is compared.", backend));
  }
}

// Accelerate launches all its MULTI_ types alike, so a portable config can stay as it is.
void check_distributed_type(FileCheck& file, const Outline::Setting& setting) {
  if (file.target.vendor == Vendor::Portable) return;
  const std::string type = "MULTI_" + upper(file.target.device());
  file.edit(kBackendSetting, setting.value, std::format("Accelerate calls this `{}` on {}", type, file.target.title()),
            std::format("Write `{}`.", type), {file.replacing(setting.value, type)});
}

const FileRule kCheckBackends([](FileCheck& file) {
  std::set<std::string_view> branched;  // keys that are given the target's backend too
  for (const Outline::Setting& setting : file.outline.settings) {
    if (setting.value == file.target.vendors().front()->backend()) branched.insert(setting.key);
  }
  for (const Outline::Setting& setting : file.outline.settings) {
    const std::string value = lower(setting.value);
    const bool asks_for_nccl = value == "nccl" || (value.contains("cuda:nccl") && !value.contains(" "));
    if (asks_for_nccl && setting.key.contains("backend") && !branched.contains(setting.key)) {
      check_backend(file, setting, value);
    } else if (setting.key == "distributed_type" && value == "multi_gpu") {
      check_distributed_type(file, setting);
    }
  }
});

}  // namespace
}  // namespace offramp
