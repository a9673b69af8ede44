
#include <algorithm>

#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kNpuDropout({
    .id = "tf-dropout",
    .title = "TensorFlow 1's dropout",
    .reason =
        "It is built from several operators, where the NPU has one. Huawei's takes the share to keep, not the rate.",
    .example = "import tensorflow as tf\n\nkept = tf.nn.dropout(tf.placeholder(tf.float32), rate=0.1)\n",
    .source = "tf-adapter",
});

constexpr const char* kDropoutMessage = "the NPU has a dropout kernel of its own";
constexpr std::string_view kLayerPatch = "npu_bridge.estimator.npu.npu_convert_dropout";

void port_dropout_function(TensorFlowFile& file, Node call) {
  const Node rate = keyword_value(call, "rate"), keep = argument(call, 1, "keep_prob");
  if (argument(call, 2, "noise_shape") || has_splat(call) || !rate == !keep) return;
  if (file.context.names().resolve(callee(call)).starts_with("tensorflow.compat.v2")) return;
  // The second argument is the rate in TensorFlow 2, which a file that spells out `compat.v1` may be written for.
  if (keep && keyword_of(keep).empty() && !file.through_compat_v1(callee(call)) &&
      file.context.mentions(".compat.v1.")) {
    return file.context.report(kNpuDropout, Level::Review, keep,
                               "on TensorFlow 1.15 this is the share to keep, not the rate",
                               "Pass it by keyword, as `rate` or `keep_prob`.");
  }
  Fix fix = file.fix(call);
  fix.replace(callee(call), file.npu_init(fix, "npu_ops.dropout"));
  if (rate) {
    const bool bare = rate.is(Kind::Identifier, Kind::Attribute, Kind::Float, Kind::Integer, Kind::Call,
                              Kind::Subscript, Kind::Parenthesized);
    fix.replace(rate.parent().first(), "keep_prob");
    fix.wrap(rate, bare ? "1 - " : "1 - (", bare ? "" : ")");
  }
  fix.commit(kNpuDropout, kDropoutMessage);
}

void check_dropout(TensorFlowFile& file, Node call) {
  if (!file.on_bridge()) return;
  const std::string_view name = file.called(call);
  if (name == "tf.nn.dropout") return port_dropout_function(file, call);
  if (!one_of(name, {"tf.layers.dropout", "tf.layers.Dropout", "tf.keras.layers.Dropout"})) return;
  bool is_first = false;
  file.context.once([&] { return is_first = true; });
  if (!is_first || file.context.mentions(leaf_of(kLayerPatch))) return;
  Fix fix = file.fix(call);
  fix.module(kLayerPatch);
  fix.commit(kNpuDropout, kDropoutMessage);
}

const TensorFlowCheck kDropoutCheck({Kind::Call}, check_dropout);

}  // namespace
}  // namespace offramp
