#include <format>

#include "rules/scan/limits.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kSeed({
    .id = "seed",
    .title = "A seed gives other numbers on another device",
    .reason = "Each device has its own generator. A seed still makes runs repeat, but dropout masks and tensors drawn "
              "on the device are not the GPU's, so the losses differ from the first step.",
    .example = "import torch\n\ntorch.manual_seed(0)\n",
    .source = "torch-npu,gaudi-bridge",
});

const Check kSeedCheck({Kind::Call}, [](Context& context, Node call) {
  const std::string_view name = context.called(call);
  const std::string_view leaf = leaf_of(name);
  if (!leaf.contains("seed") || name.contains("(")) return;
  const bool seeds = is_framework_name(name) ? one_of(leaf, {"manual_seed", "manual_seed_all"})
                                             : one_of(leaf, {"set_seed", "seed_everything"}) && !context.is_own(name) &&
                                                   table("libraries").find(top_of(name)) != nullptr;
  if (!seeds) return;
  report_once(context, kSeed, Level::Review, call, "seed",
              std::format("The same seed draws other numbers on {} than on a GPU",
                          context.targets(Vendor::Portable) ? "Ascend and Gaudi" : context.target().title()),
              "To compare with a GPU run, turn dropout off and draw weights and noise on the CPU.");
});

}  // namespace
}  // namespace offramp
