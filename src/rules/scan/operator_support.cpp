// One look-up per call gives these four rules: each is a grade of support.
#include <format>

#include "rules/scan/limits.h"
#include "rules/scan/tensors.h"
#include "targets/api_support.h"
#include "targets/cuda_api.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kUnsupportedApi({
    .id = "unsupported-api",
    .title = "An API that the target lacks",
    .reason = "It needs an operator that has no kernel on the chip and none to fall back on. It is `review` where the "
              "only evidence is the vendor's list for an older release, or the tensor may be on the CPU.",
    .example = "import torch\n\ny = torch.cudnn_grid_sampler(x.cuda(), grid)\n",
    .source = "op-plugin,gaudi-bridge",
});

const Rule kHostApi({
    .id = "host-api",
    .title = "An API that runs on the host",
    .reason = "Its operator has no kernel on the chip, so each call waits for the device, copies its inputs to the CPU "
              "and copies the result back. The result is right. Each API is reported once per file.",
    .example = "import torch\n\ninverse = torch.linalg.inv(torch.eye(3, device=\"cuda\"))\n",
    .source = "op-plugin,gaudi-bridge",
});

const Rule kDtypeLimit({
    .id = "dtype-limit",
    .title = "An API with a dtype that its kernel does not list",
    .reason = "On Gaudi the call falls back to the host. On Ascend it may raise, though Huawei's list often shows only "
              "what was tested. It is reported where the file itself shows the dtype.",
    .example = "import torch\n\nx = torch.ones(3, dtype=torch.float64, device=\"cuda\")\ny = torch.ceil(x)\n",
    .source = "torch-npu,gaudi-bridge",
});

const Rule kUnknownApi({
    .id = "unknown-api",
    .title = "A torch API that offramp has never heard of",
    .reason = "It is private, newer than the tables, or from a corner of PyTorch that they leave out, so nothing is "
              "known against it. The summary counts such calls, and `--unknown` lists them.",
    .example = "import torch\n\ntorch._dynamo.reset()\n",
    .source = "offramp",
});

void report_unknown(Context& context, Node call) {
  const std::string_view name = context.called(call);
  if (!is_under(name, "torch") || name.contains("(")) return;
  // A member of a known class, such as a static method, is as known as the class.
  for (std::string_view part = name; part.contains("."); part = owner_of(part)) {
    const bool is_module = part != name && lower(leaf_of(part)) == leaf_of(part);
    if (!is_module && (find_api(part) != nullptr || is_known_torch_name(part))) return;
  }
  for (const std::string_view judged : {"torch.cuda", "torch.npu", "torch.hpu", "torch.backends"}) {
    if (is_under(name, judged)) return;
  }
  if (table("api-limits").find(name) != nullptr || table("torch/tensor-kinds").find(name) != nullptr) return;
  context.count("unknown_apis");
  if (!context.project().options.list_unknown_apis) return;
  report_once(context, kUnknownApi, Level::Review, call, std::string(name),
              std::format("Nothing is known about `{}` on {}", name, context.target().title()),
              "Run it under `offramp rehearse`, which sees the operators behind it.");
}

void report_support(Context& context, Node call, const Row& api, const Target& vendor, const TensorGuess& input) {
  using Grade = ApiSupport::Grade;
  const ApiSupport support = api_support(api, vendor, input.dtype);
  if (support.grade == Grade::Fine) return;
  const std::string message = on_chip(vendor, api.key(), describe_support(support, vendor, input.dtype));
  const std::string in_this_file = context.path() + message;
  if (support.grade == Grade::Missing) {
    const bool certain = input.place == Place::Device || is_in_forward(call);
    context.report(
        kUnsupportedApi, certain ? Level::Manual : Level::Review, call, message,
        "Call it on a CPU copy and move the result back, or use the general function in torch.nn.functional.");
  } else if (support.grade == Grade::Host) {
    report_once(context, kHostApi, Level::Advice, call, in_this_file, message,
                "If it runs in every step, compute it once beforehand, or build it from operators that have kernels.");
  } else if (support.grade == Grade::OtherDtype) {
    report_once(context, kDtypeLimit, vendor.vendor == Vendor::Gaudi ? Level::Advice : Level::Review, call,
                in_this_file, message, "Cast the input to float32 first, or do this step on the CPU.");
  } else {
    report_once(context, kUnsupportedApi, Level::Review, call, message, message,
                "Use a newer torch-npu, where it is supported, or compare one result with the CPU's.");
  }
}

void check_operator_support(Context& context, Node call) {
  static const Table& kinds = table("torch/tensor-kinds");
  const auto vendors = [&] { return context.target().vendors(); };
  std::optional<TensorGuess> input;
  const std::string name = torch_api_called(context, call, [&](std::string_view candidate) {
    const Row* api = find_api(candidate);
    if (api == nullptr || (*api)["operators"].empty()) return false;
    input = tensor_facts(context, first_input(context, call));
    if (input->place == Place::Host && input->is_tensor) return false;
    for (const Target* vendor : vendors()) {
      if (api_support(*api, *vendor, input->dtype).grade != ApiSupport::Grade::Fine) return true;
    }
    return false;
  });
  if (name.empty()) return input ? void() : report_unknown(context, call);
  for (const Target* vendor : vendors()) {
    const Row* kind = kinds.find(name);
    const bool has_own_rule =
        kind != nullptr && row_for(context, table("tensor-support"), (*kind)["kind"], *vendor, call);
    if (!has_own_rule) report_support(context, call, *find_api(name), *vendor, *input);
  }
}

const Check kOperatorSupportCheck({Kind::Call}, check_operator_support);

}  // namespace
}  // namespace offramp
