#include <format>

#include "rules/scan/limits.h"
#include "rules/scan/tensors.h"
#include "rules/scan/training_loop.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kHostSync({
    .id = "host-sync",
    .title = "The host waits for the device in every training step",
    .reason = "Both vendors queue work far ahead of the device. Reading a value empties that queue, and in Gaudi's "
              "lazy mode it also splits the graph. A read under an `if`, as for logging, is not reported.",
    .example = "for batch in loader:\n    loss = model(batch)\n    loss.backward()\n    total += loss.item()\n",
    .source = "torch-npu,gaudi-docs",
});

bool waits_for_device(Context& context, Node call) {
  if (!call.is(Kind::Call)) return false;
  const std::string_view name = context.called(call);
  if (is_framework_name(name) && leaf_of(name) == "synchronize") return true;
  if (one_of(name, {"builtins.float", "builtins.int"})) {
    const TensorGuess value = tensor_facts(context, argument(call, 0));
    return value.place != Place::Host && (value.is_tensor || last_name(argument(call, 0)) == "loss");
  }
  if (!receiver(call) || argument(call, 0) || !one_of(callee_name(call), {"item", "tolist", "cpu"})) return false;
  return top_of(name) != "numpy" && tensor_facts(context, receiver(call)).place != Place::Host;
}

const Check kHostSyncCheck({Kind::For, Kind::While}, [](Context& context, Node loop) {
  for (const Node node : every_training_step(context, loop)) {
    if (!waits_for_device(context, node)) continue;
    report_once(context, kHostSync, Level::Advice, node, std::format("{}:{}", context.path(), loop.index()),
                std::format("`{}()` waits for the device in every step", callee_name(node)),
                "Add up detached tensors on the device, and read them every few steps.");
  }
});

}  // namespace
}  // namespace offramp
