#include "rules/scan/limits.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kTf32({
    .id = "tf32",
    .title = "TF32 is NVIDIA's format",
    .reason = "Ascend has HF32 in its place, which rounds differently. As with TF32, it is on for convolutions and off "
              "for matrix products unless the script says otherwise. Gaudi has no such switch.",
    .example = "import torch\n\ntorch.set_float32_matmul_precision(\"high\")\n",
    .source = "torch-npu,gaudi-bridge",
});

void report_tf32(Context& context, Node at, std::string_view ascend_problem, std::string_view ascend_remedy) {
  for (const Target* vendor : context.target().vendors()) {
    const bool has_hf32 = (*vendor->chip)["hf32"] == "yes";
    const std::string_view problem = has_hf32 ? ascend_problem : "has no effect, as there is no TF32";
    report_once(
        context, kTf32, Level::Review, at, std::string(vendor->name()).append(problem),
        on_chip(*vendor, last_name(at), problem),
        std::string(has_hf32 ? ascend_remedy
                             : "Expect float32 products to round otherwise than on the GPU; for speed, use autocast."));
  }
}

const Check kMatmulPrecisionCheck({Kind::Call}, [](Context& context, Node call) {
  if (context.called(call) != "torch.set_float32_matmul_precision") return;
  if (plain_string(argument(call, 0, "precision")) == "highest") return;
  if (context.targets(Vendor::Ascend) && context.mentions("matmul.allow_hf32")) return;
  report_tf32(context, callee(call), "does not turn on HF32, the counterpart of TF32",
              "For the same trade of precision for speed, set torch.npu.matmul.allow_hf32 = True.");
});

const Check kTf32SwitchCheck({Kind::Assignment}, [](Context& context, Node assignment) {
  const Node name = assignment.first();
  if (!name.is(Kind::Attribute) || !one_of(last_name(name), {"allow_tf32", "allow_hf32"})) return;
  if (assignment.last().is(Kind::False) || !is_framework_name(context.api(name))) return;
  // For Ascend, the port's own finding says it of allow_tf32.
  if (context.targets(Vendor::Ascend) != (last_name(name) == "allow_hf32")) return;
  if (context.targets(Vendor::Ascend)) {
    return report_tf32(context, name, "turns on HF32, which rounds otherwise than TF32",
                       "To compare results with a GPU's, turn it off on both sides.");
  }
  if (context.targets(Vendor::Gaudi)) {
    report_tf32(context, name, "", "");
    context.exempt(name);
  }
});

}  // namespace
}  // namespace offramp
