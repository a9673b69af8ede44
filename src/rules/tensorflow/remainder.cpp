
#include "rules/tensorflow/arguments.h"
#include "rules/tensorflow/training.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kRemainder({
    .id = "tf-remainder",
    .title = "Training batches whose size is not fixed",
    .reason = "One short last batch makes the NPU compile the whole step for shapes that change, which is slow. "
              "Evaluation keeps its last batch, so that its metrics stay right.",
    .example = "import tensorflow as tf\n\nbatches = tf.data.Dataset.range(10).batch(4)\nmodel.fit(batches)\n",
    .source = "tf-adapter",
});

// Noted of a function of the project that another file calls.
constexpr std::string_view kResultTrains = "tf result trains", kResultElsewhere = "tf result elsewhere";

void survey_imported_call(TensorFlowFile& file, Node node) {
  const std::string_view name = ends_name(node) ? file.api(node) : "";
  if (name.empty() || name.starts_with("<") || name.contains("(") || !file.context.is_own(name)) return;
  const Node taker = call_taking(node);
  DatasetUses uses{.other = true};
  if (call_of(node)) uses = uses_of(file, call_of(node));
  if (one_of(callee_name(taker), {"train", "TrainSpec"}) && argument(taker, 0, "input_fn") == node)
    uses = {.trains = true};
  if (uses.trains) file.context.note(kResultTrains, leaf_of(name));
  if (uses.other || !uses.returned_by.empty()) file.context.note(kResultElsewhere, leaf_of(name));
}

// The function's parameter that says whether it builds training data.
std::string_view training_flag(TensorFlowFile& file, Node call) {
  const Node function = call.enclosing(Kind::Function);
  for (const std::string_view name : {"is_training", "training", "is_train"}) {
    const auto& bindings = file.context.scopes().bindings(function, name);
    if (function && bindings.size() == 1 && bindings[0].how == Binding::Parameter &&
        !bindings[0].value.last().is(Kind::None)) {
      return name;
    }
  }
  return {};
}

void check_remainder(TensorFlowFile& file, Node call) {
  const Node dataset = batched_dataset(file, call);
  if (!dataset || has_splat(call)) return;
  const Node given = argument(call, callee_name(call) == "batch" ? 1 : 3, "drop_remainder");
  if (given && !given.is(Kind::False)) return;
  DatasetUses uses = uses_of(file, dataset);
  for (const std::string_view function : uses.returned_by) {
    uses.trains |= file.context.noted(kResultTrains, function);
    uses.other |= file.context.noted(kResultElsewhere, function);
  }
  const std::string_view value = uses.only_trains() ? "True" : training_flag(file, call);
  constexpr const char* kMessage = "a short last batch in training makes the NPU compile for changing shapes";
  const Node name = callee(call).is(Kind::Attribute) ? callee(call).last() : call;
  if (!value.empty()) {
    Fix fix = file.fix(name);
    set_argument(fix, call, given, "drop_remainder", value);
    fix.commit(kRemainder, kMessage);
  } else if (uses.trains) {
    file.context.report(kRemainder, Level::Advice, name, kMessage,
                        "These batches have other uses too. Pass drop_remainder=True for those that train.");
  }
}

const TensorFlowSurvey kImportedCallSurvey({Kind::Attribute, Kind::Identifier}, survey_imported_call);
const TensorFlowCheck kRemainderCheck({Kind::Call}, check_remainder);

}  // namespace
}  // namespace offramp
