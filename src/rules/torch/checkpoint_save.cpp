#include "rules/engine/fix.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kCheckpointSaveRule({
    .id = "checkpoint-save",
    .title = "torch.save is given tensors that are on a Gaudi card",
    .reason = "Gaudi holds convolution weights permuted, and saving them from there can fail. The port saves copies "
              "on the CPU, which its `load` puts back on the card; `model.cpu()` would move the live model.",
    .example =
        "import torch\n\nmodel = torch.nn.Conv2d(1, 1, 3).to(\"hpu\")\ntorch.save(model.state_dict(), \"model.pt\")\n",
    .source = "gaudi-docs",
});

bool is_on_host(Context& context, Node value) {
  if (callee_name(value) == "state_dict") value = receiver(value);
  return context.called(value) == "<support>.on_cpu" ||
         one_of(callee_name(value), {"cpu", "numpy", "tolist", "item"}) ||
         !value.walk().find([](Node part) { return part.is(Kind::Identifier); });
}

void check_save(Context& context, Node call) {
  if (context.runs_on(Vendor::Gaudi) == nullptr || context.called(call) != "torch.save") return;
  const Node value = argument(call, 0, "obj");
  if (!value) {
    return context.report(kCheckpointSaveRule, Level::Review, call, "what is saved here may be on the card",
                          "Pass the object by itself, and port again.");
  }
  if (is_on_host(context, value)) return;
  Fix fix(context, call);
  fix.pass_through(value, fix.support("on_cpu"));
  fix.commit(kCheckpointSaveRule, "saving tensors straight from a Gaudi card can fail");
}

const Check kCheckpointSaveCheck({Kind::Call}, check_save);

}  // namespace
}  // namespace offramp
