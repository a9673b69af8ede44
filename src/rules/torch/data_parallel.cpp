#include <format>

#include "rules/distributed/plan.h"
#include "rules/engine/fix.h"

namespace offramp {
namespace {

const Rule kDataParallelRule({
    .id = "data-parallel",
    .title = "nn.DataParallel spreads one process over several cards",
    .reason =
        "Neither vendor supports that. The port keeps the wrapper, with its `.module`, its checkpoint keys and its "
        "moving of inputs, on one card.",
    .example = "import torch\n\nmodel = torch.nn.DataParallel(torch.nn.Linear(2, 2))\n",
    .source = "torch-npu,gaudi-bridge",
});

constexpr const char* kMoreCards =
    "To use more cards, port with `--distributed`, which converts it to DistributedDataParallel.";

void check_data_parallel(Context& context, Node node) {
  if (context.api(node) != "torch.nn.DataParallel") return;
  if (node.parent().field() == Field::Superclasses) {
    return context.report(kDataParallelRule, Level::Manual, node,
                          std::format("a subclass of nn.DataParallel does not work on {}", context.target().title()),
                          "Derive it from DistributedDataParallel, or use the module by itself on one card.");
  }
  if (!call_of(node)) {
    const bool handed_on = node.parent().is(Kind::Conditional, Kind::Pair, Kind::Keyword, Kind::Return) ||
                           callee_name(call_taking(node)) == "partial";
    if (!handed_on) return;
    return context.report(
        kDataParallelRule, Level::Review, node,
        std::format("nn.DataParallel is handed on, and fails on {} if it is called", context.target().title()),
        "Hand on `lambda model: nn.DataParallel(model)`, and port again.");
  }
  Fix fix(context, node);
  fix.replace(node, fix.support("data_parallel"));
  fix.commit(kDataParallelRule, "nn.DataParallel would claim every card");
  if (is_converted(context)) return;
  context.report(kDataParallelRule, Level::Review, node,
                 "the whole batch now runs on one card, so it needs more memory and BatchNorm sees all of it",
                 kMoreCards);
}

const Check kDataParallelCheck({Kind::Attribute, Kind::Identifier}, check_data_parallel);

}  // namespace
}  // namespace offramp
