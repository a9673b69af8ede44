#include <format>

#include "rules/tensorflow/arguments.h"
#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kSessionConfig({
    .id = "tf-session",
    .title = "A Session or Estimator without the NPU's configuration",
    .reason = "Only a session whose configuration names Huawei's graph optimizer runs on the NPU, and some of "
              "TensorFlow's own optimisations must be off for it.",
    .example = "import tensorflow as tf\n\nsession = tf.Session()\n",
    .source = "tf-adapter",
});

// data/tensorflow/arguments.tsv
void apply_argument_row(TensorFlowFile& file, Node call, const Row& row) {
  const std::string_view keyword = row["keyword"], action = row["action"], value = row["value"];
  const Node given = argument(call, row["position"].empty() ? -1 : std::stoi(std::string(row["position"])), keyword);
  if (file.is_ported(given) || given.text() == value || (action == "default" && given)) return;
  if (action == "adapter's" && last_name(given) == value) return;
  if (!given && has_splat(call)) {
    return file.context.report(
        kSessionConfig, Level::Review, call,
        std::format("`{}` may be among the unpacked arguments, so it is left as it is", keyword),
        std::format("Make sure that it is {}{}.", action == "through" ? "passed through " : "", value));
  }
  Fix fix = file.fix(call);
  if (action == "through") {
    pass_argument_through(fix, call, given, keyword, file.npu_init(fix, value));
  } else {
    set_argument(fix, call, given, keyword, action == "adapter's" ? file.npu_init(fix, value) : std::string(value));
  }
  fix.commit(kSessionConfig, std::format("{} needs the NPU's `{}`", callee_name(call), keyword));
}

void check_session_call(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call), leaf = leaf_of(name);
  if (!file.uses_sessions() && name == "tf.Session") {
    return file.context.report(
        kSessionConfig, Level::Review, call, "a session in eager code runs on the CPU",
        "If it does the training, call tf.compat.v1.disable_v2_behavior() and port with --compat.");
  }
  if (!file.uses_sessions() || !name.starts_with("tf.")) return;
  static const Table& arguments = table("tensorflow/arguments");
  for (const Row& row : arguments.rows()) {
    if (row.lists("calls", leaf) && (row["within"].empty() || name.contains(row["within"]))) {
      apply_argument_row(file, call, row);
    }
  }
  Fix fix = file.fix(call);
  if (one_of(name, {"tf.GraphOptions", "tf.OptimizerOptions"}) && !file.is_ported(call_taking(call))) {
    fix.pass_through(call, file.npu_init(fix, leaf == "GraphOptions" ? "npu_graph_options" : "npu_optimizer_options"));
    fix.commit(kSessionConfig, "XLA must be off for the NPU");
  } else if (name == "tf.keras.backend.clear_session") {
    fix.replace(callee(call), file.npu_init(fix, "npu_clear_session"));
    fix.commit(kSessionConfig, "the session that Keras makes next would not use the NPU");
  }
}

const TensorFlowCheck kSessionCallCheck({Kind::Call}, check_session_call);

}  // namespace
}  // namespace offramp
