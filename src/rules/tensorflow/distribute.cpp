// `--distributed` for TensorFlow 2 code that has neither a strategy nor Horovod.

#include <algorithm>
#include <format>

#include "rules/engine/imports.h"
#include "rules/tensorflow/training.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kSpreadEager({
    .id = "tf-distributed",
    .title = "A TensorFlow 2 training loop for one device, under --distributed",
    .reason = "Each rank takes a part of every batch. The gradients of a mean loss are then averaged and those of a "
              "summed loss are summed, with any term of the weights counted once. Otherwise nothing is converted.",
    .source = "tf-adapter,offramp",
});

constexpr std::string_view kFits = "tf fits", kOwnLoop = "tf own loop", kDoubtfulLoop = "tf doubtful loop";

// The `tape.gradient(loss, weights)` whose weights `update` applies gradients to.
Node gradient_behind(Node update) {
  const Node pairs = argument(update, 0, "grads_and_vars");
  const std::string_view weights = callee_name(pairs) == "zip" ? argument(pairs, 1).text() : "";
  Node found = update.missing();
  for (const Node node : update.enclosing(Kind::Function, Kind::Module).walk()) {
    const bool matches =
        node.is(Kind::Call) && callee_name(node) == "gradient" && argument(node, 1, "sources").text() == weights;
    if (matches && !weights.empty() && node.begin() < update.end()) found = node;
  }
  return found;
}

bool is_update(Node node) {
  return node.is(Kind::Call) && one_of(callee_name(node), {"apply_gradients", "minimize"}) && receiver(node);
}

// Keras scales the loss of a model's own train_step, if that asks Keras for it.
bool is_keras_step(Node update) {
  const Node function = update.enclosing(Kind::Function);
  return function[Field::Name].text() == "train_step" &&
         (function.text().contains("self.compiled_loss(") || function.text().contains("self.compute_loss("));
}

std::vector<Node> training_datasets(TensorFlowFile& file) {
  std::vector<Node> datasets;
  for (const Node node : file.context.root().walk()) {
    const Node dataset = node.is(Kind::Call) ? batched_dataset(file, node) : node.missing();
    if (dataset && uses_of(file, dataset).trains) datasets.push_back(dataset);
  }
  return datasets;
}

// Why this update cannot be spread over ranks; empty if it can.
std::string_view obstacle_to(TensorFlowFile& file, Node update) {
  const Node gradient = gradient_behind(update);
  if (!gradient) return "the gradients that it applies could not be traced to a tape";
  if (file.is_ported(call_taking(gradient))) return "";
  const LossShape::Over batch = shape_of_loss(file, argument(gradient, 0, "target")).batch;
  if (batch != LossShape::Mean && batch != LossShape::Sum)
    return "its loss is not clearly a mean or a sum over the batch";
  const bool splits = file.context.once([&] {
    const auto datasets = training_datasets(file);
    return !datasets.empty() &&
           std::ranges::all_of(datasets, [&](Node dataset) { return uses_of(file, dataset).only_trains(); });
  });
  return splits ? "" : "this file shows no tf.data batches that serve for training alone";
}

void survey_training(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call);
  if (callee_name(call) == "fit" && (name.empty() || name.starts_with("tf.") || file.context.is_own(name)))
    file.context.note(kFits);
  if (!is_update(call) || is_keras_step(call) || name.starts_with("scipy.")) return;
  file.context.note(kOwnLoop);
  if (!obstacle_to(file, call).empty()) file.context.note(kDoubtfulLoop);
}

bool converts_loops(TensorFlowFile& file) { return !file.context.noted(kDoubtfulLoop) && !file.context.noted(kFits); }

void combine_gradients(TensorFlowFile& file, Node update) {
  const Node gradient = gradient_behind(update);
  if (file.is_ported(call_taking(gradient))) return;
  const LossShape loss = shape_of_loss(file, argument(gradient, 0, "target"));
  Fix fix = file.fix(gradient);
  const bool sums = loss.batch == LossShape::Sum;
  fix.wrap(gradient, fix.support("all_reduce") + "(", std::format(", {})", fix.quoted(sums ? "sum" : "mean")));
  for (const Node term : sums ? loss.weight_terms : std::vector<Node>()) {
    fix.wrap(term, "(", std::format(" / {}())", fix.support("size")));
  }
  fix.commit(kSpreadEager,
             std::format("this loss is a {0} over the batch, so the ranks need the {0} of their gradients",
                         sums ? "sum" : "mean"));
}

void check_own_loops(TensorFlowFile& file, Node root) {
  if (file.uses_sessions() || !file.to_be_distributed()) return;
  bool converted = false;
  for (const Node update : root.walk()) {
    if (!is_update(update) || is_keras_step(update) || file.called(update).starts_with("scipy.")) continue;
    if (converts_loops(file)) {
      combine_gradients(file, update);
      converted = true;
      continue;
    }
    const std::string_view obstacle =
        file.context.noted(kFits) ? "the project also trains with Keras's fit" : obstacle_to(file, update);
    if (obstacle.empty()) continue;
    file.context.report(kSpreadEager, Level::Manual, update,
                        std::format("training stays on one device, because {}", obstacle),
                        "Write this step for tf.distribute.MirroredStrategy, which is ported as it stands.");
  }
  for (const Node dataset : converted ? training_datasets(file) : std::vector<Node>()) {
    if (file.is_ported(call_taking(dataset))) continue;
    Fix fix = file.fix(dataset);
    fix.pass_through(dataset, fix.support("split_batches"));
    fix.commit(kSpreadEager, "every rank would train on the whole of each batch");
  }
}

const TensorFlowSurvey kTrainingSurvey({Kind::Call}, survey_training);
const TensorFlowCheck kOwnLoopsCheck({Kind::Module}, check_own_loops);

}  // namespace

std::string_view distribution_starter(TensorFlowFile& file) {
  if (!file.to_be_distributed()) return {};
  if (file.context.noted(kOwnLoop)) return converts_loops(file) ? "start_alike" : "";
  if (file.context.noted(kFits)) return "distribute_keras";
  file.context.report(kSpreadEager, Level::Manual, first_statement(file.context.root()),
                      "--distributed found no fit and no optimizer step to convert",
                      "Port the folder that holds the training loop.");
  return {};
}

}  // namespace offramp
