#include "rules/scan/limits.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kTanhGelu({
    .id = "tanh-gelu",
    .title = "Gaudi approximates GELU",
    .reason = "The bridge computes every GELU with the tanh approximation, whatever `approximate` says. Outputs move "
              "by up to 5e-4, which shows when results are compared with a GPU's.",
    .example = "import torch\n\nactivation = torch.nn.GELU()\n",
    .source = "gaudi-bridge",
});

constexpr std::string_view kGeluSwitch = "PT_HPU_FORCE_TANH_FOR_GELU";

void report_gelu(Context& context, Node at) {
  const Target* gaudi = context.runs_on(Vendor::Gaudi);
  if (gaudi == nullptr) return;
  if (context.noted(kGeluSwitch)) return;
  report_once(context, kTanhGelu, Level::Review, at, "gelu", on_chip(*gaudi, "GELU", "uses the tanh approximation"),
              "For the exact function, set " + std::string(kGeluSwitch) + "=0 before torch is imported.");
}

const Survey kGeluSwitchSurvey({Kind::String}, [](Context& context, Node string) {
  if (string_body(string) == kGeluSwitch) context.note(kGeluSwitch);
});

const Check kGeluCheck({Kind::Attribute, Kind::Identifier}, [](Context& context, Node name) {
  if (!one_of(last_name(name), {"gelu", "GELU"}) || !is_whole_name(name)) return;
  if (!one_of(context.api(name), {"torch.nn.GELU", "torch.nn.functional.gelu"})) return;
  const Node call = call_of(name) ? call_of(name) : call_taking(name);  // the second, for partial()
  if (callee_name(call) == "isinstance") return;
  const Node approximate = argument(call, call_of(name) && last_name(name) == "GELU" ? 0 : -1, "approximate");
  if (plain_string(approximate) != "tanh") report_gelu(context, name);
});

const Check kGeluOptionCheck({Kind::Keyword}, [](Context& context, Node keyword) {
  if (keyword.first().text() == "activation" && plain_string(keyword.last()) == "gelu" &&
      context.called(call_taking(keyword.last())).starts_with("torch.nn.Transformer")) {
    report_gelu(context, keyword);
  }
});

}  // namespace
}  // namespace offramp
