#include "rules/engine/fix.h"
#include "rules/torch/kinds.h"

namespace offramp {
namespace {

const Rule kCheckpointLoadRule({
    .id = "checkpoint-load",
    .title = "torch.load may meet tensors that were saved from a GPU",
    .reason =
        "A checkpoint remembers \"cuda:0\", and loading it without CUDA fails. One map_location for all would also "
        "move what was saved from the CPU, such as random states, so the port redirects only the GPU's tensors. "
        "A map_location dictionary is applied to checkpoints of both the GPU and the target.",
    .example = "import torch\n\nstate = torch.load(\"checkpoint.pt\")\n",
    .source = "pytorch,torch-npu",
});

// Whether map_location gives every tensor a place.
bool places_everything(Context& context, Node location) {
  if (location.is(Kind::Lambda)) return !location.last().is(Kind::Conditional, Kind::None);
  if (!location || context.may_be(location, kMapping | kNone)) return false;
  return context.may_be(location, kDevice | kText | kCudaText | kLambda);
}

void check_load(Context& context, Node call) {
  if (context.called(call) != "torch.load" || keeps_original(context, callee(call))) return;
  if (places_everything(context, unwrap(argument(call, 1, "map_location")))) return;
  Fix fix(context, call);
  fix.replace(callee(call), fix.support("load"));
  fix.commit(kCheckpointLoadRule, "this cannot load a checkpoint that was saved from a GPU");
}

// Left as it is: the result may replace torch.load, which the support module's `load` calls.
void check_load_as_value(Context& context, Node call) {
  for (const Node given : arguments(call)) {
    const Node value = given.is(Kind::Keyword) ? given.last() : given;
    if (last_name(value) != "load" || context.api(value) != "torch.load") continue;
    if (callee_name(call) == "wraps" || keyword_value(call, "map_location")) continue;
    context.report(kCheckpointLoadRule, Level::Review, value,
                   "torch.load is handed on, and cannot load a checkpoint that was saved from a GPU",
                   "Hand on `lambda file: torch.load(file)` and port again, or give it a map_location.");
  }
}

const Check kLoadAsValueCheck({Kind::Call}, check_load_as_value, {Destination::File});
const Check kCheckpointLoadCheck({Kind::Call}, check_load);

}  // namespace
}  // namespace offramp
