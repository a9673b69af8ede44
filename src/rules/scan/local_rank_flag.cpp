#include "rules/engine/context.h"

namespace offramp {
namespace {

const Rule kLocalRankFlag({
    .id = "local-rank-flag",
    .title = "A script takes `--local_rank` in its old spelling only",
    .reason =
        "The vendors' packages need PyTorch 2, whose `torch.distributed.launch` passes `--local-rank`. `torchrun` "
        "and `offramp launch` pass no flag, so each rank keeps the default. DeepSpeed's launcher still fits.",
    .example = "import argparse\n\nargparse.ArgumentParser().add_argument(\"--local_rank\", type=int, default=0)\n",
    .source = "pytorch,modelzoo",
});

void check_local_rank_flag(Context& context, Node call) {
  if (callee_name(call) != "add_argument") return;
  const auto takes = [&](std::string_view flag) {
    for (const Node given : arguments(call)) {
      if (plain_string(given) == flag) return true;
    }
    return false;
  };
  if (!takes("--local_rank") || takes("--local-rank") || context.mentions("LOCAL_RANK\"") ||
      context.mentions("LOCAL_RANK'")) {
    return;
  }
  context.report(kLocalRankFlag, Level::Review, call, "PyTorch 2's launchers do not pass `--local_rank`",
                 "Add \"--local-rank\" as a second name, and take the default from the variable LOCAL_RANK.");
}

const Check kLocalRankFlagCheck({Kind::Call}, check_local_rank_flag, {Destination::File});

}  // namespace
}  // namespace offramp
