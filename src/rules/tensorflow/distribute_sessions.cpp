// Several ranks for code with sessions: under a strategy, or with `--distributed`.
#include <format>

#include "rules/tensorflow/arguments.h"
#include "rules/tensorflow/training.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kSpreadSessions({
    .id = "tf-distributed-session",
    .title = "TensorFlow 1 training on several ranks",
    .reason = "The ranks must start from the same weights, read different data and combine their gradients.",
    .example = "import tensorflow as tf\n\nstrategy = tf.distribute.MirroredStrategy()\n"
               "session = tf.train.MonitoredTrainingSession()\n",
    .source = "tf-adapter",
});

constexpr std::string_view kSplitsData = "tf splits data", kSummedLoss = "tf summed loss";
constexpr const char* kDifferentStarts = "the ranks would start from different weights";

void add_broadcast(TensorFlowFile& file, Node call, int position, std::string_view keyword) {
  const Node given = argument(call, position, keyword);
  if (file.is_ported(given)) return;
  if (!given && has_splat(call)) {
    return file.context.report(kSpreadSessions, Level::Manual, call, kDifferentStarts,
                               std::format("Pass `{}` by keyword, and port again.", keyword));
  }
  Fix fix = file.fix(call);
  pass_argument_through(fix, call, given, keyword,
                        fix.support(keyword == "hooks" ? "npu_hooks_append" : "npu_callbacks_append"));
  fix.commit(kSpreadSessions, kDifferentStarts);
}

// Whether `fit` is called on something that this file compiles, or with an argument that only Keras takes.
bool is_keras_fit(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call);
  if (!name.empty() && !file.context.is_own(name)) return name.starts_with("tf.keras.");
  return keyword_value(call, "epochs") || keyword_value(call, "steps_per_epoch") ||
         file.context.mentions(std::format("{}.compile(", receiver(call).text()));
}

bool is_initializer(TensorFlowFile& file, Node node) {
  return one_of(file.api(node), {"tf.global_variables_initializer()", "tf.initialize_all_variables()",
                                 "tf.initializers.global_variables()"});
}

void broadcast_after_start(TensorFlowFile& file, Node call) {
  const Node statement = call.parent();
  if (!is_statement(call) || statement.next().text().contains("broadcast_global_variables")) return;
  Fix fix = file.fix(call);
  const std::string broadcast = fix.support("broadcast_global_variables") + "()";
  const bool through_session = !is_initializer(file, receiver(call));
  fix.insert_after(statement, through_session ? std::format("{}.run({})", receiver(call).text(), broadcast)
                                              : std::format("{}.run{}", broadcast, call[Field::Arguments].text()));
  fix.commit(kSpreadSessions, kDifferentStarts);
}

void check_broadcast(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call), method = callee_name(call);
  const bool trains_estimator =
      method == "train" && (keyword_value(call, "input_fn") || name.contains("tf.estimator."));
  const bool starts = method == "run" && call.walk().find([&](Node node) { return is_initializer(file, node); });
  const bool fits = one_of(method, {"fit", "fit_generator"}) && receiver(call) && is_keras_fit(file, call);
  const bool takes_hooks = one_of(name, {"tf.estimator.TrainSpec", "tf.train.MonitoredTrainingSession"});
  if (!file.uses_sessions() || !(trains_estimator || starts || fits || takes_hooks)) return;
  if (!file.to_be_distributed() && !file.context.noted(kHasStrategy)) return;
  if (starts) return broadcast_after_start(file, call);
  if (fits) return add_broadcast(file, call, method == "fit" ? 5 : 4, "callbacks");
  add_broadcast(file, call, trains_estimator ? 1 : method == "TrainSpec" ? 2 : 4, "hooks");
}

bool makes_optimizer(std::string_view name) {
  if (name.contains("(") || name.contains("LossScale") || name.contains(".schedules.")) return false;
  return (name.starts_with("tf.keras.optimizers.") &&
          std::isupper(static_cast<unsigned char>(leaf_of(name).front())) != 0) ||
         (owner_of(name) == "tf.train" && name.ends_with("Optimizer"));
}

void average(TensorFlowFile& file, Node value, std::string_view function) {
  if (file.is_ported(call_taking(value))) return;
  Fix fix = file.fix(value);
  fix.pass_through(value, file.npu_init(fix, function));
  fix.commit(kSpreadSessions, "each rank would follow its own gradients");
  if (!file.context.noted(kSplitsData) || file.context.noted(kSummedLoss)) {
    file.context.report(kSpreadSessions, Level::Review, value,
                        "the batches are left whole, so more ranks are no faster unless they read different data",
                        "Shard the data by the RANK_ID and RANK_SIZE variables. The gradients are averaged.");
  }
}

Node differentiated_loss(TensorFlowFile& file, Node call) {
  const bool takes_loss =
      one_of(callee_name(call), {"minimize", "compute_gradients"}) || file.called(call) == "tf.gradients";
  return takes_loss ? argument(call, 0, "loss") : call.missing();
}

// Averaging over parts of a batch is right only for a mean loss, while averaging over equal batches always is.
void survey_sessions(TensorFlowFile& file, Node call) {
  const Node dataset = batched_dataset(file, call), loss = differentiated_loss(file, call);
  if (dataset && uses_of(file, dataset).only_trains()) file.context.note(kSplitsData);
  if (loss && shape_of_loss(file, loss).batch != LossShape::Mean) file.context.note(kSummedLoss);
}

void check_averaging(TensorFlowFile& file, Node call) {
  if (!file.uses_sessions() || !file.to_be_distributed()) return;
  const std::string_view name = file.called(call);
  const Node by_name =
      callee_name(call) == "compile" && name != "re.compile" ? argument(call, 0, "optimizer") : call.missing();
  if (makes_optimizer(name)) average(file, call, "npu_distributed_optimizer_wrapper");
  if (plain_string(by_name) && receiver(call)) average(file, by_name, "npu_distributed_optimizer_wrapper");
  if (name == "tf.gradients" && call.enclosing(Kind::Function, Kind::Module).text().contains("apply_gradients")) {
    const Node weights = argument(call, 1, "xs");
    const bool of_weights = weights.is(Kind::List) || file.api(weights) == "tf.trainable_variables()" ||
                            weights.text().contains("trainable");
    if (of_weights) return average(file, call, "npu_allreduce");
    file.context.report(kSpreadSessions, Level::Manual, call,
                        "these gradients may be those of the weights, and are not combined",
                        "If they are, pass them through npu_init.npu_allreduce.");
  }
  const Node dataset = batched_dataset(file, call);
  if (!dataset || file.is_ported(call_taking(dataset)) || !uses_of(file, dataset).only_trains() ||
      file.context.noted(kSummedLoss))
    return;
  Fix fix = file.fix(dataset);
  fix.pass_through(dataset, fix.support("split_batches"));
  fix.commit(kSpreadSessions, "every rank would train on the whole of each batch");
}

const TensorFlowSurvey kSessionsSurvey({Kind::Call}, survey_sessions);
const TensorFlowCheck kBroadcastCheck({Kind::Call}, check_broadcast);
const TensorFlowCheck kAveragingCheck({Kind::Call}, check_averaging);

}  // namespace
}  // namespace offramp
