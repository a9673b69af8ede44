#include "rules/scan/limits.h"
#include "rules/scan/tensors.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kFloat64({
    .id = "float64",
    .title = "float64 on the device",
    .reason = "Gaudi stores and computes float64 as float32, while the tensor still says float64. On Ascend a cast "
              "gives float32, and a tensor made as float64 works only with the operators that have such a kernel. "
              "Tensors on the CPU are not reported.",
    .example = "import torch\n\ntotal = torch.ones(3, device=\"cuda\").double().sum()\n",
    .source = "torch-npu,gaudi-docs",
});

void report_float64(Context& context, Node at, Node call, std::string_view subject) {
  if (final_place(context, call) == Place::Host) return;
  const bool casts = receiver(call) && one_of(callee_name(call), {"double", "to", "type"}) &&
                     positional_count(call) < 2 && !keyword_value(call, "device");
  for (const Target* vendor : context.target().vendors()) {
    const std::string_view problem = vendor->vendor == Vendor::Gaudi ? "is stored and computed as float32"
                                     : casts                         ? "gives float32 on the device"
                                                                     : "makes a tensor that many operators refuse";
    const std::string message = on_chip(*vendor, subject, problem);
    // Once per function: the cause is the computation, not each of its lines.
    const std::string cause = context.path() + std::to_string(at.enclosing(Kind::Function).index()) + message;
    report_once(context, kFloat64, Level::Review, at, cause, message,
                "If float32 is enough, say so. If not, compute this on the CPU and move the float32 result.");
  }
}

void check_float64(Context& context, Node name) {
  const std::string_view leaf = last_name(name);
  if (!one_of(leaf, {"double", "float64"}) || !is_whole_name(name)) return;
  if (const Node call = call_of(name); call && leaf == "double") {
    const std::string api = torch_api_called(context, call, [](std::string_view) { return true; });
    if (!api.empty() && !argument(call, 0)) report_float64(context, call, call, ".double()");
    return;
  }
  if (dtype_named(context, name) != "float64") return;
  const Node call = call_taking(name);
  if (context.called(call) == "torch.set_default_dtype") {
    for (const Target* vendor : context.target().vendors()) {
      context.report(kFloat64, Level::Review, name,
                     on_chip(*vendor, "set_default_dtype(torch.float64)", "does not give full float64 on the device"),
                     "Keep the default at float32, and compute on the CPU what needs more.");
    }
  } else if (keyword_of(name) == "dtype" || one_of(callee_name(call), {"to", "type"})) {
    report_float64(context, name, call, "torch.float64");
  }
}

const Check kFloat64Check({Kind::Attribute, Kind::Identifier}, check_float64);

}  // namespace
}  // namespace offramp
