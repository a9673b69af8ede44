#include <algorithm>

#include "rules/tensorflow/training.h"
#include "util/text.h"

namespace offramp {
namespace {

class LossReader {
 public:
  explicit LossReader(TensorFlowFile& file) : file_(file) {}

  LossShape read(Node node) {
    node = unwrap(node);
    if (--budget_ < 0) return {LossShape::Unknown};
    if (is_of_weights(node)) return {LossShape::Nothing, {node}};
    if (node.is(Kind::Binary)) return read_operation(node);
    if (node.is(Kind::Call)) return read_call(node);
    if (!node.is(Kind::Identifier)) return {LossShape::Unknown};
    const auto bindings = file_.context.scopes().reaching(node);
    // Of those in one block, such as the body of a `with`, the last holds.
    const Binding* last = nullptr;
    for (const Binding* binding : bindings) {
      const bool in_line = statement_of(binding->name).parent() == statement_of(bindings[0]->name).parent();
      if (!in_line || (bindings.size() > 1 && binding->name.index() > node.index())) return {LossShape::Unknown};
      if (last == nullptr || binding->name.index() > last->name.index()) last = binding;
    }
    return last != nullptr ? read_binding(*last) : LossShape{LossShape::Unknown};
  }

 private:
  static LossShape add(LossShape left, const LossShape& right) {
    if (left.batch == LossShape::Nothing) left.batch = right.batch;
    if (right.batch != LossShape::Nothing && right.batch != left.batch) left.batch = LossShape::Unknown;
    left.weight_terms.insert(left.weight_terms.end(), right.weight_terms.begin(), right.weight_terms.end());
    return left;
  }

  LossShape read_binding(const Binding& binding) {
    if (binding.how == Binding::Assigned) return read(binding.value);
    const Node update = binding.name.parent();
    if (!update.is(Kind::AugmentedAssignment) || !update.text().contains("+=")) return {LossShape::Unknown};
    const auto& all = file_.context.scopes().bindings(file_.context.scopes().scope_of(update), binding.name.text());
    const Binding* before = nullptr;
    for (const Binding& other : all) {
      if (other.name.index() < binding.name.index()) before = &other;
    }
    const bool in_line = before != nullptr && statement_of(before->name).parent() == update.parent().parent();
    return in_line && --budget_ > 0 ? add(read_binding(*before), read(update.last())) : LossShape{LossShape::Unknown};
  }

  // `model.losses` or the weights, summed up.
  static bool is_of_weights(Node node) {
    if (!node.is(Kind::Call) || !one_of(callee_name(node), {"add_n", "sum", "reduce_sum"})) return false;
    const Node items = argument(node, 0);
    const Node source = items.is(Kind::ListComprehension) && callee_name(items.first()) == "l2_loss"
                            ? items.child(1)[Field::Right]
                            : items;
    return source.is(Kind::Attribute) &&
           one_of(last_name(source), {"losses", "trainable_variables", "trainable_weights"});
  }

  // A number that does not come from the batch.
  bool is_constant(Node node) {
    node = unwrap(node);
    if (--budget_ < 0) return false;
    if (node.is(Kind::Binary)) return is_constant(node.first()) && is_constant(node.last());
    if (node.is(Kind::Attribute)) return one_of(lower(root_of(node).text()), {"args", "flags", "config"});
    if (!node.is(Kind::Identifier)) return node.is(Kind::Integer, Kind::Float);
    const auto bindings = file_.context.scopes().reaching(node);
    return bindings.size() == 1 && bindings[0]->how == Binding::Assigned && is_constant(bindings[0]->value);
  }

  LossShape read_operation(Node node) {
    const std::string_view operation = operator_of(node);
    if (operation == "+" || operation == "-") return add(read(node.first()), read(node.last()));
    if ((operation == "*" || operation == "/") && is_constant(node.last())) return read(node.first());
    return operation == "*" && is_constant(node.first()) ? read(node.last()) : LossShape{LossShape::Unknown};
  }

  LossShape read_call(Node call) {
    const std::string_view name = file_.called(call);
    if (one_of(name, {"tf.reduce_mean", "tf.math.reduce_mean"})) return {LossShape::Mean};
    if (one_of(name, {"tf.reduce_sum", "tf.math.reduce_sum"}) && !argument(call, 1, "axis")) return {LossShape::Sum};
    if (name == "tf.nn.compute_average_loss") {
      return {argument(call, 2, "global_batch_size") ? LossShape::Sum : LossShape::Mean};
    }
    if ((name.starts_with("tf.keras.losses.") || name.starts_with("tf.losses.")) && name.ends_with("()")) {
      const auto bindings = file_.context.scopes().reaching(root_of(callee(call)));
      const Node made = callee(call).is(Kind::Call) || bindings.size() != 1 ? callee(call) : bindings[0]->value;
      if (!made.is(Kind::Call) || positional_count(made) > 0 || has_splat(made)) return {LossShape::Unknown};
      const std::string reduction = lower(keyword_value(made, "reduction").text());
      if (reduction.empty() || reduction.contains("over_batch")) return {LossShape::Mean};
      return {reduction.contains("sum") ? LossShape::Sum : LossShape::Unknown};
    }
    // TensorFlow 1's own losses are means by default, under names that TensorFlow 2 either lacks or does not reduce.
    const Row* listed = owner_of(name) == "tf.losses" ? listed_api(name) : nullptr;
    const bool of_v1 = listed != nullptr && ((*listed)["v2"].empty() || file_.through_compat_v1(callee(call)));
    if (of_v1 && !keyword_value(call, "reduction")) return {LossShape::Mean};
    const Node body = file_.context.names().definition(callee(call))[Field::Body];
    const Node result = body.walk().find([](Node node) { return node.is(Kind::Return); });
    return result && result == body.last() ? read(result.first()) : LossShape{LossShape::Unknown};
  }

  TensorFlowFile& file_;
  int budget_ = 200;
};

}  // namespace

LossShape shape_of_loss(TensorFlowFile& file, Node loss) { return LossReader(file).read(loss); }

}  // namespace offramp
