#include "targets/collectives.h"
#include "rules/scan/limits.h"
#include "rules/scan/tensors.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kCollectiveLimit({
    .id = "collective-limit",
    .title = "A collective that HCCL does not offer",
    .reason = "Both vendors' HCCL libraries do less than NCCL. Intel's limits were read in bridge 1.19, so they are "
              "`manual` up to `--torch 2.5` and `review` after it.",
    .example = "import torch.distributed as dist\n\ndist.all_reduce(loss, op=dist.ReduceOp.AVG)\n",
    .source = "torch-npu,gaudi-bridge",
});

void check_collective(Context& context, Node node) {
  if (!context.once([&] { return context.mentions("distributed"); })) return;
  if (!is_whole_name(node) || node.parent().is(Kind::Comparison, Kind::Pair)) return;
  const std::string_view api = context.api(node);
  if (!is_under(api, "torch.distributed")) return;
  std::string_view limit = collective_limit_name(api);
  const Node call = call_of(node);
  if (limit == "recv_any_source" &&
      (!call || has_splat(call) || argument(call, 1, "src") || keyword_value(call, "group_src"))) {
    return;
  }
  if (call && one_of(leaf_of(api), {"all_reduce", "reduce"})) {
    const TensorGuess input = tensor_facts(context, argument(call, 0, "tensor"));
    if (input.place == Place::Device) limit = input.dtype;
  }
  if (limit.empty()) return;
  for (const Target* vendor : context.target().vendors()) {
    const Row* row = refused_collective(*vendor, limit);
    if (row == nullptr) continue;
    // NCCL refuses bitwise reductions too, so a GPU script has them in a gloo group.
    const bool bitwise = one_of(limit, {"BAND", "BOR", "BXOR"});
    const bool unchecked = vendor->vendor == Vendor::Gaudi && vendor->torch > TorchVersion{2, 5};
    context.report(kCollectiveLimit, bitwise || unchecked ? Level::Review : Level::Manual, node,
                   on_chip(*vendor, api,
                           describe_refusal(*row) + (unchecked ? " in bridge 1.19; later bridges are unchecked" : "")),
                   "In its place, " + std::string((*row)["instead"]) + ".");
  }
}

const Check kCollectiveCheck({Kind::Attribute, Kind::Identifier}, check_collective);

}  // namespace
}  // namespace offramp
