#include "rules/scan/limits.h"
#include "rules/scan/tensors.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kTensorKind({
    .id = "tensor-kind",
    .title = "Complex, sparse or quantized tensors on the device",
    .reason = "Gaudi has none of the three, and Ascend has few sparse operators. It is `manual` where the tensor is on "
              "the device or in a module's `forward`, `review` where the file does not show its place, and silent on "
              "the CPU.",
    .example = "import torch\n\nspectrum = torch.fft.rfft(torch.randn(8, device=\"cuda\"))\n",
    .source = "gaudi-docs,op-plugin",
});

const Table& tensor_kinds() {
  static const Table& kinds = table("torch/tensor-kinds");
  return kinds;
}

void report_kind(Context& context, Node at, Node call, std::string_view subject, std::string_view kind) {
  static const Table& support = table("tensor-support");
  const Place place = final_place(context, call);
  if (place == Place::Host) return;
  // Such code is reached only with a complex tensor, and what made that has the finding.
  for (Node choice = call; (choice = choice.enclosing(Kind::If));) {
    if (callee_name(choice.first()) == "is_complex" && choice[Field::Consequence].contains(call)) return;
  }
  // Pairs are viewed as complex numbers to rotate activations, which are never on the host.
  const bool certain = place == Place::Device || is_in_forward(call) || subject == "torch.view_as_complex";
  for (const Target* vendor : context.target().vendors()) {
    const Row* row = row_for(context, support, kind, *vendor, call);
    if (row == nullptr) continue;
    const Level level = certain ? level_of(*row) : Level::Review;
    const std::string message =
        on_chip(*vendor, subject, (*row)["problem"]) + (certain ? "" : " (no matter if this runs on the CPU)");
    report_once(context, kTensorKind, level, at, level == Level::Manual ? "" : context.path() + message, message,
                std::string((*row)["remedy"]));
  }
}

void check_tensor_kind(Context& context, Node call) {
  const std::string api =
      torch_api_called(context, call, [](std::string_view name) { return tensor_kinds().find(name) != nullptr; });
  if (!api.empty()) return report_kind(context, call, call, api, (*tensor_kinds().find(api))["kind"]);
  if (one_of(callee_name(call), {"Embedding", "EmbeddingBag"}) && keyword_value(call, "sparse").is(Kind::True) &&
      is_under(context.called(call), "torch.nn") && context.runs_on(Vendor::Gaudi) != nullptr) {
    context.report(
        kTensorKind, Level::Manual, call,
        on_chip(*context.runs_on(Vendor::Gaudi), "sparse=True", "gives sparse gradients, which are unsupported"),
        "Leave sparse=True out, and use a dense optimizer in place of SparseAdam.");
  }
}

void check_complex_dtype(Context& context, Node name) {
  if (!last_name(name).starts_with('c') || dtype_named(context, name) != "complex") return;
  const Node call = call_taking(name);
  if (keyword_of(name) == "dtype" || one_of(callee_name(call), {"to", "type"})) {
    report_kind(context, name, call, context.api(name), "complex");
  }
}

const Check kTensorKindCheck({Kind::Call}, check_tensor_kind);
const Check kComplexDtypeCheck({Kind::Attribute}, check_complex_dtype);

}  // namespace
}  // namespace offramp
