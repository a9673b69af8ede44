#include "rules/scan/limits.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kFusedAdamwScaler({
    .id = "fused-adamw-scaler",
    .title = "Fused AdamW ignores a GradScaler on Ascend",
    .reason = "A scaler leaves unscaling and the check for overflow to a fused optimizer. Ascend's fused AdamW does "
              "neither and raises no error, so it steps with scaled, or infinite, gradients.",
    .example =
        "import torch\n\nscaler = torch.amp.GradScaler()\noptimizer = torch.optim.AdamW(parameters, fused=True)\n",
    .source = "op-plugin",
});

const Survey kScalerSurvey({Kind::Call}, [](Context& context, Node call) {
  if (callee_name(call).ends_with("GradScaler") && !keyword_value(call, "enabled").is(Kind::False)) {
    context.note("uses a scaler");
  }
});

bool asks_for_fused(Node option) {
  const bool named = option.is(Kind::Keyword) ? option.first().text() == "fused"
                                              : option.is(Kind::Pair) && plain_string(option.first()) == "fused";
  return named && !option.last().is(Kind::False, Kind::None);
}

// The option may come in `**extra`, from a dictionary.
bool is_fused(Context& context, Node call) {
  for (const Node given : arguments(call)) {
    if (asks_for_fused(given)) return true;
    if (!given.is(Kind::DictSplat) || !given.first().is(Kind::Identifier)) continue;
    for (const Binding* binding : context.scopes().reaching(given.first())) {
      if (binding->how == Binding::Assigned && binding->value.walk().find(asks_for_fused)) return true;
    }
  }
  return false;
}

const Check kFusedAdamwCheck({Kind::Call}, [](Context& context, Node call) {
  if (context.called(call) != "torch.optim.AdamW") return;
  const Target* ascend = context.runs_on(Vendor::Ascend);
  if (ascend == nullptr || !is_fused(context, call) || !context.noted("uses a scaler")) return;
  context.report(kFusedAdamwScaler, Level::Review, call,
                 on_chip(*ascend, "AdamW(fused=True)", "ignores the GradScaler's scale and its check for overflow"),
                 "Leave fused=True out while the scaler is on, or train in bfloat16 without one.");
});

}  // namespace
}  // namespace offramp
