// Each resolved name, against Huawei's lists.
#include <format>

#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kUnsupportedApi({
    .id = "tf-unsupported",
    .title = "A TensorFlow API that Huawei lists as unsupported",
    .reason = "The list is advice: it also names APIs that Huawei's own samples use. So most entries ask for a review, "
              "and only those with no route to the NPU must be changed.",
    .example = "import tensorflow as tf\n\nlayer = tf.keras.layers.ConvLSTM2D(8, 3)\n",
    .source = "tf-adapter",
});
const Rule kOtherRelease({
    .id = "tf-release",
    .title = "An API that the adapter's TensorFlow lacks",
    .reason = "Huawei's adapters exist for TensorFlow 1.15 and 2.6.5 only.",
    .example = "import tensorflow as tf\n\noptimizer = tf.keras.optimizers.AdamW()\n",
    .source = "tf-adapter,tensorflow",
});
const Rule kStandaloneKeras({
    .id = "tf-standalone-keras",
    .title = "Keras as a package of its own",
    .reason = "The adapter supports only the Keras inside TensorFlow.",
    .example = "import keras\n\nmodel = keras.Sequential()\n",
    .source = "tf-adapter",
});
const Rule kWideDtype({
    .id = "tf-dtype",
    .title = "A float64 or complex tensor in TensorFlow",
    .reason = "The NPU has neither. They are harmless only in an input pipeline, which runs on the host.",
    .example = "import tensorflow as tf\n\nweights = tf.zeros([2, 2], tf.float64)\n",
    .source = "tf-adapter",
});

void weigh_unsupported(TensorFlowFile& file, Node node, std::string_view name) {
  static const Table& weights = table("tensorflow/weights");
  const Row* weight = nullptr;
  for (std::string_view part = name; !part.empty() && weight == nullptr; part = owner_of(part))
    weight = weights.find(part);
  if (weight != nullptr && (*weight)["level"].empty()) return;
  const bool manual = weight != nullptr && (*weight)["level"] == "manual";
  file.context.report(
      kUnsupportedApi, manual ? Level::Manual : Level::Review, node,
      std::format("Huawei lists tf.{} as unsupported", name),
      std::string(weight != nullptr ? (*weight)["remedy"]
                                    : "Try it on the NPU early: it may run on the host, or not at all."));
}

void report_absent(TensorFlowFile& file, Node node, const Row& row) {
  const bool newer = row["v2"] == "newer";
  const std::string_view release = file.on_bridge() ? "1.15" : "2.6.5";
  const std::string_view remedy = newer              ? "Use what TensorFlow 2.6 has in its place."
                                  : file.on_bridge() ? "Port with --compat, for the compat.v1 of TensorFlow 2.6.5."
                                  : row["compat"].empty()
                                      ? "Port without --compat, for TensorFlow 1.15."
                                      : "Write it with tf.compat.v1, or port with --tensorflow 1.15.";
  file.context.report(
      kOtherRelease, Level::Manual, node,
      newer ? std::format("tf.{} is newer than TensorFlow 2.6.5, the last that Ascend supports", row.key())
            : std::format("TensorFlow {} has no tf.{}", release, row.key()),
      std::string(remedy));
}

// A method of a dataset is listed under its class.
const Row* row_for(std::string_view name) {
  if (!name.contains("(")) return listed_api(name);
  if (!name.starts_with("tf.data.")) return nullptr;
  const Row* method = listed_api(std::format("tf.data.Dataset.{}", leaf_of(name)));
  return method != nullptr && (*method)["v2"] == "newer" ? method : nullptr;
}

void check_listed_api(TensorFlowFile& file, Node node) {
  if (!ends_name(node) || is_store(node)) return;
  const Row* row = row_for(file.api(node));
  if (row == nullptr) return;
  const bool compat = file.through_compat_v1(node);
  const bool through_v2 = file.context.names().resolve(node).starts_with("tensorflow.compat.v2");
  const std::string_view column = file.on_bridge() && !through_v2 ? "v1" : compat ? "compat" : "v2";
  const std::string_view status = (*row)["v2"] == "newer" && (*row)[column].empty() ? "newer" : (*row)[column];
  ++file.context.apis()[{std::format("tf.{}{}", column == "compat" ? "compat.v1." : "", row->key()),
                         file.on_bridge() ? "1.15" : "2.6.5", std::string(status.empty() ? "absent" : status)}];
  if (status == "unsupported") weigh_unsupported(file, node, row->key());
  // A script that catches the error, or tests the version, knows of the difference.
  const Node branch = node.enclosing(Kind::If, Kind::Conditional);
  const std::string_view test = branch.is(Kind::If) ? branch.first().text() : branch.child(1).text();
  if (test.contains("hasattr") || has_word(test, "version")) return;
  if (status.empty() || status == "newer") report_absent(file, node, *row);
}

void check_keras_import(TensorFlowFile& file, Node statement) {
  const Node item = statement.children().find([&](Node node) {
    const std::string name = dotted_text(node.is(Kind::AliasedImport) ? node.first() : node);
    const bool names_module = statement.is(Kind::Import) || node.field() == Field::ModuleName;
    return names_module && one_of(top_of(name), {"keras", "tf_keras"}) && !file.context.is_own(name);
  });
  if (!item) return;
  file.context.report(kStandaloneKeras, Level::Manual, item, "standalone Keras is not supported on Ascend",
                      "Import it from TensorFlow: `from tensorflow import keras`.");
}

void check_wide_dtype(TensorFlowFile& file, Node node) {
  const std::string_view name = node.is(Kind::String) ? plain_string(node).value_or("") : last_name(node);
  if (!one_of(name, {"float64", "double", "complex", "complex64", "complex128"})) return;
  const bool of_tensorflow = !node.is(Kind::String) && file.api(node).starts_with("tf.") && ends_name(node);
  const std::string_view taker = file.called(call_taking(node));
  const bool as_dtype = keyword_of(node) == "dtype" ||
                        one_of(leaf_of(taker), {"cast", "set_floatx", "set_global_policy", "Policy", "placeholder"});
  if (!of_tensorflow && !(as_dtype && taker.starts_with("tf."))) return;
  if (node.parent().is(Kind::Comparison) || node.parent().parent().is(Kind::Comparison)) return;
  if (taker.starts_with("tf.data.") || taker.starts_with("tf.io.") || taker == "tf.TensorSpec") return;
  const bool makes_tensor = taker.starts_with("tf.") || call_of(node);
  file.context.report(
      kWideDtype, makes_tensor ? Level::Manual : Level::Review, node, std::format("the NPU has no {} tensors", name),
      name.starts_with("complex") ? "Keep real and imaginary parts in float32, or do this in the input pipeline."
                                  : "Use float32, or do this in the input pipeline.");
}

const TensorFlowCheck kListedApiCheck({Kind::Attribute, Kind::Identifier}, check_listed_api);
const TensorFlowCheck kKerasImportCheck({Kind::Import, Kind::ImportFrom}, check_keras_import);
const TensorFlowCheck kWideDtypeCheck({Kind::Attribute, Kind::Identifier, Kind::String}, check_wide_dtype);

}  // namespace
}  // namespace offramp
