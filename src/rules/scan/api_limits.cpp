#include "rules/scan/limits.h"
#include "rules/scan/tensors.h"

namespace offramp {
namespace {

const Rule kApiLimit({
    .id = "api-limit",
    .title = "An API that the target supports only in part",
    .reason = "The vendor's source or API list shows a limit that this call meets. Huawei's list also marks APIs that "
              "plainly work, such as `Adam.step`, so a mark counts only where no kernel contradicts it, and alone it "
              "gives `review`.",
    .example = "import torch\n\nlstm = torch.nn.LSTM(8, 8, num_layers=2, dropout=0.1)\n",
    .source = "torch-npu,op-plugin,gaudi-bridge",
});

const Check kApiLimitCheck({Kind::Call}, [](Context& context, Node call) {
  static const Table& limits = table("api-limits");
  const std::string api =
      torch_api_called(context, call, [](std::string_view name) { return limits.find(name) != nullptr; });
  if (!api.empty()) report_limit(context, kApiLimit, limits, api, call);
});

}  // namespace
}  // namespace offramp
