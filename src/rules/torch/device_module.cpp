#include <algorithm>
#include <format>

#include "rules/torch/kinds.h"
#include "rules/torch/verdict.h"
#include "targets/cuda_api.h"

namespace offramp {
namespace {

const Rule kDeviceModuleRule({
    .id = "device-module",
    .title = "A device's module is chosen at run time",
    .reason = "`torch.get_device_module` and `getattr(torch, kind)` give the vendor's module, in which a few functions "
              "are missing or differ from CUDA's. Those calls get the port's stand-in if the module is the vendor's.",
    .example = "import torch\n\n\ndef memory(device):\n"
               "    return torch.get_device_module(device).get_device_properties(device).total_memory\n",
    .source = "torch-npu,gaudi-bridge",
});

// A test of the vendor's device around the call shows that the author knows what its module does.
bool is_written_for_target(Context& context, Node call) {
  const Node function = call.enclosing(Kind::Function);
  const std::string_view around = (function ? function : context.root()).text();
  return std::ranges::all_of(context.target().vendors(), [&](const Target* vendor) {
    return around.contains(std::format("\"{}\"", vendor->device())) ||
           around.contains(std::format("'{}'", vendor->device()));
  });
}

void check_device_module(Context& context, Node call) {
  const Node module = receiver(call);
  if (!module) return;
  const std::string_view name = callee_name(call);
  const std::string api = std::string("torch.cuda.").append(name);
  if (!is_listed_cuda_api(api) || context.called(module) == "<support>.like_cuda") return;
  // A name that is spelt out has a rule of its own.
  if (const std::string_view known = context.api(module); !known.empty() && !known.contains("(")) return;
  auto verdict = judge_api(context, context.target(), api, callee(call));
  // The call must stay, for the modules of other devices.
  if (verdict && verdict->action == Verdict::Action::Drop) {
    verdict = judge_api(context, context.target(), api, call.missing());
  }
  if (!verdict || verdict->action != Verdict::Action::Rename || !verdict->to.starts_with("<support>.") ||
      verdict->to.starts_with("<support>.accelerator.")) {
    return;
  }
  // A running process sees one file at a time, so there the test is left to `like_cuda`.
  const bool may_be_module = context.writes_for(Destination::Process) || context.may_be(module, kDeviceModule);
  if (!may_be_module || is_written_for_target(context, call)) return;
  Fix fix(context, call);
  fix.wrap(module, fix.support("like_cuda") + "(", std::format(", {}={})", name, spell_target(fix, *verdict)));
  fix.commit(kDeviceModuleRule, std::format("the target's `{}` is missing, or differs from CUDA's", name));
}

const Check kDeviceModuleCheck({Kind::Call}, check_device_module, {Destination::File, Destination::Process});

}  // namespace
}  // namespace offramp
