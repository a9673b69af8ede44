
#include <algorithm>
#include <format>

#include "rules/scan/limits.h"
#include "targets/autocast.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kAutocastLists({
    .id = "autocast-lists",
    .title = "Autocast treats operators otherwise than on CUDA",
    .reason = "Each device has its own lists of what autocast lowers and what it keeps in float32. Gaudi lowers "
              "softmax, mean and the norms, which most models use. Ascend's lists are nearly CUDA's, so they are "
              "reported only if the project calls an operator that differs.",
    .example = "import torch\n\nwith torch.autocast(\"cuda\"):\n    y = torch.nn.functional.rms_norm(x, (8,))\n",
    .source = "pytorch,torch-npu,gaudi-bridge",
});

// The operator behind a call, as far as Ascend's differences go.
std::string_view autocast_family(std::string_view name) {
  if (one_of(name, {"interpolate", "Upsample", "upsample"})) return "upsample";
  if (one_of(name, {"rms_norm", "RMSNorm"})) return "rms_norm";
  return one_of(name, {"vecdot", "linalg_vecdot"}) ? "linalg_vecdot" : "";
}

const Survey kAutocastSurvey({Kind::Call}, [](Context& context, Node call) {
  const std::string_view family = autocast_family(callee_name(call));
  if (!family.empty() && is_under(context.called(call), "torch")) context.note("autocast family", family);
});

void check_autocast(Context& context, Node call) {
  const std::string_view name = context.called(call);
  if (!name.ends_with(".autocast") || !is_framework_name(name) || is_under(name, "torch.cpu")) return;
  if (plain_string(argument(call, 0, "device_type")) == "cpu" || keyword_value(call, "enabled").is(Kind::False)) return;
  for (const Target* vendor : context.target().vendors()) {
    std::vector<std::string> differences;
    for (const auto& [change, operators] : autocast_differences(*vendor)) {
      std::vector<std::string_view> named;
      for (const std::string_view op : operators) {
        const std::string_view family = op.starts_with("upsample") ? "upsample" : op;
        const bool applies = vendor->vendor == Vendor::Gaudi
                                 ? one_of(op, {"softmax", "log_softmax", "layer_norm", "group_norm", "mean", "mul",
                                               "sum", "cumsum", "einsum", "embedding", "div"})
                                 : context.noted("autocast family", family);
        if (applies && !std::ranges::contains(named, family)) named.push_back(family);
      }
      if (!named.empty()) differences.push_back(std::format("{} {}", change, join(named, ", ")));
    }
    if (differences.empty()) continue;
    report_once(context, kAutocastLists, Level::Review, call, std::string(vendor->name()),
                on_chip(*vendor, "autocast", "differs from CUDA's: it " + join(differences, "; ")),
                "Compare the first losses with a GPU's. Run a sensitive step on .float() inputs with autocast off. "
                "`offramp explain torch.autocast` lists every difference.");
  }
}

const Check kAutocastCheck({Kind::Call}, check_autocast);

}  // namespace
}  // namespace offramp
