#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kLossScale({
    .id = "tf-loss-scale",
    .title = "Loss scaling that looks for Inf",
    .reason = "In saturation mode, the only one of the Ascend 910, an overflow gives the largest number and no Inf. "
              "Huawei's optimizers read the chip's overflow flag instead.",
    .example = "import tensorflow as tf\n\nscaled = tf.keras.mixed_precision.LossScaleOptimizer(optimizer)\n",
    .source = "tf-adapter",
});

constexpr const char* kMissedOverflow = "this looks for Inf, so it misses an overflow in saturation mode";

void check_loss_scale(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call), leaf = leaf_of(name);
  if (!name.starts_with("tf.")) return;
  const bool of_keras = name.starts_with("tf.keras.mixed_precision.");
  if (of_keras && leaf == "LossScaleOptimizer" && file.uses_sessions()) {
    return file.context.report(kLossScale, Level::Manual, call, "Keras's loss scaling is not supported with sessions",
                               "Use an optimizer of tf.train in MixedPrecisionLossScaleOptimizer, which is ported.");
  }
  std::string_view replacement;
  if (of_keras && leaf == "LossScaleOptimizer") {
    replacement = name.contains(".experimental.") ? "NpuExperimentalLossScaleOptimizer" : "NpuLossScaleOptimizer";
  } else if (leaf == "MixedPrecisionLossScaleOptimizer" && file.on_bridge()) {
    replacement = "NPULossScaleOptimizer";
  }
  if (!replacement.empty()) {
    Fix fix = file.fix(call);
    fix.replace(callee(call), fix.support(replacement));
    return fix.commit(kLossScale, kMissedOverflow);
  }
  const bool scales_by_itself = of_keras && plain_string(argument(call, 0)) == "mixed_float16" &&
                                !file.context.mentions("LossScaleOptimizer") &&
                                (*file.context.target().chip)["saturates"] == "yes";
  if (scales_by_itself || one_of(leaf, {"MixedPrecisionLossScaleOptimizer", "enable_mixed_precision_graph_rewrite"})) {
    file.context.report(
        kLossScale, Level::Review, call, "the loss scaling that comes with this misses an overflow in saturation mode",
        "Use a chip in Inf/NaN mode, or wrap the optimizer in Keras's LossScaleOptimizer and port again.");
  }
}

const TensorFlowCheck kLossScaleCheck({Kind::Call}, check_loss_scale);

}  // namespace
}  // namespace offramp
