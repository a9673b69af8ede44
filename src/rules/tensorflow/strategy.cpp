#include <format>

#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kStrategy({
    .id = "tf-strategy",
    .title = "A tf.distribute strategy over GPUs",
    .reason =
        "On Ascend each process drives one NPU. The port puts a strategy in its place whose replicas are those "
        "processes. It broadcasts the weights, shards the data and sums the gradients, so every loss keeps its scale.",
    .example = "import tensorflow as tf\n\nstrategy = tf.distribute.MirroredStrategy()\n",
    .source = "tf-adapter,tensorflow",
});
const Rule kEveryRank({
    .id = "tf-every-rank",
    .title = "Something that one process did, and every rank now does",
    .reason = "Ranks that write one file at once can leave it broken, and each rank shuffles for itself.",
    .example = "import tensorflow as tf\n\nstrategy = tf.distribute.MirroredStrategy()\n"
               "saving = tf.keras.callbacks.ModelCheckpoint('model')\n",
    .source = "offramp",
});

// The helper of TensorFlow's Model Garden is known by name, where it lies outside the project.
bool is_garden_helper(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call);
  return leaf_of(name) == "get_distribution_strategy" && owner_of(name).contains("distribut") &&
         !name.starts_with("tf.") && !file.context.is_own(name);
}

bool makes_strategy(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call);
  if (leaf_of(name) == "NPUStrategy" || is_garden_helper(file, call)) return true;
  return (name.starts_with("tf.distribute.") || name.starts_with("tf.contrib.distribute.")) &&
         one_of(leaf_of(name), {"MirroredStrategy", "MultiWorkerMirroredStrategy", "CollectiveAllReduceStrategy",
                                "CentralStorageStrategy", "OneDeviceStrategy"});
}

void check_strategy(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call);
  if (name.starts_with("tf.distribute.") && leaf_of(name) == "ParameterServerStrategy") {
    return file.context.report(kStrategy, Level::Manual, call, "parameter servers are not ported",
                               "Use MirroredStrategy, and port again.");
  }
  if (!makes_strategy(file, call) || leaf_of(name) == "NPUStrategy") return;
  // One device stays one device, unless the user asks for more.
  const bool stays_alone = leaf_of(name) == "OneDeviceStrategy" && !file.context.project().options.distributed;
  const Node device = argument(call, 0, "device");
  if (stays_alone && !has_word(plain_string(device).value_or(""), "gpu")) return;
  Fix fix = file.fix(call);
  if (stays_alone) {
    fix.replace(device, fix.quoted("/cpu:0"));
  } else {
    fix.replace(call, fix.support("NPUStrategy") + "()");
  }
  fix.commit(kStrategy, std::format("{} looks for GPUs, and knows nothing of the other ranks", leaf_of(name)));
}

void check_every_rank(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call), method = callee_name(call);
  if (module_leaf(file.context.path()).ends_with("_test")) return;
  const bool writes =
      one_of(name, {"tf.keras.callbacks.ModelCheckpoint", "tf.train.CheckpointManager", "tf.saved_model.save"}) ||
      method == "save_weights" || (name.starts_with("tf.") && one_of(method, {"save", "save_model"}));
  const bool shuffles = method == "shuffle" && name.starts_with("tf.data.") && !argument(call, 1, "seed");
  if ((!writes && !shuffles) || (!file.context.noted(kHasStrategy) && !file.to_be_distributed())) return;
  if (call.enclosing(Kind::If).first().text().contains("rank")) return;
  if (writes) {
    file.context.report(kEveryRank, Level::Review, call, "with several ranks, each of them writes this",
                        "Give the other ranks a path of their own; the RANK_ID variable tells them apart.");
  } else if (!file.context.mentions("input_pipeline_id") && !file.context.mentions("set_seed")) {
    file.context.report(kEveryRank, Level::Review, call,
                        "each rank shuffles for itself, so an epoch repeats some samples and misses others",
                        "Pass a `seed`, and the ranks split the same batches between them.");
  }
}

const TensorFlowSurvey kStrategySurvey({Kind::Call}, [](TensorFlowFile& file, Node call) {
  if (makes_strategy(file, call)) file.context.note(kHasStrategy);
});
const TensorFlowCheck kStrategyCheck({Kind::Call}, check_strategy);
const TensorFlowCheck kEveryRankCheck({Kind::Call}, check_every_rank);

}  // namespace
}  // namespace offramp
