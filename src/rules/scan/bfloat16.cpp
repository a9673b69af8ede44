#include "rules/scan/limits.h"
#include "rules/scan/tensors.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kBfloat16({
    .id = "bfloat16",
    .title = "bfloat16 on a chip that lacks it",
    .reason = "The first Ascend 910 has no bfloat16. A use that always runs is `manual`, one that is among several "
              "choices is `review`, and one behind `is_bf16_supported()` is not reported.",
    .example = "import torch\n\nx = torch.ones(3, dtype=torch.bfloat16, device=\"cuda\")\n",
    .source = "torch-npu",
});

void check_bfloat16(Context& context, Node name) {
  if (last_name(name) != "bfloat16") return;
  const Target* ascend = context.runs_on(Vendor::Ascend);
  if (ascend == nullptr || (*ascend->chip)["bfloat16"] != "no") return;
  const Node cast = call_of(name);
  if (cast ? torch_api_called(context, cast, [](std::string_view) { return true; }).empty()
           : dtype_named(context, name).empty()) {
    return;
  }
  if (name.enclosing(Kind::Comparison)) return;
  const Node call = cast ? cast : call_taking(name);
  if (call && (final_place(context, call) == Place::Host || plain_string(argument(call, 0, "device_type")) == "cpu")) {
    return;
  }
  bool certain = call && (cast || keyword_of(name).ends_with("dtype") || one_of(callee_name(call), {"to", "type"}));
  for (Node choice = name; (choice = choice.enclosing(Kind::If, Kind::Elif, Kind::Conditional));) {
    const Node test = choice.is(Kind::Conditional) ? choice.child(1) : choice.first();
    if (test.text().contains("bf16_supported") || test.text().contains("bf16_gpu_available")) return;
    certain &= is_main_guard(choice);
  }
  certain &= !keyword_value(call, "enabled");
  context.report(kBfloat16, certain ? Level::Manual : Level::Review, name,
                 on_chip(*ascend, "bfloat16", certain ? "does not exist" : "does not exist, so this choice fails"),
                 "Use float16 with a GradScaler, or an A2 or later chip.");
}

const Check kBfloat16Check({Kind::Attribute}, check_bfloat16);

}  // namespace
}  // namespace offramp
