#include <algorithm>
#include <set>

#include "rules/tensorflow/training.h"
#include "util/text.h"

namespace offramp {
namespace {

// Longer trails are given up, which keeps the cost of one question bounded.
constexpr size_t kLongestTrail = 300;

bool keeps_batches(std::string_view method) {
  return one_of(method,
                {"prefetch", "map", "repeat", "cache", "shuffle", "take", "skip", "with_options", "apply", "shard",
                 "filter", "enumerate", "make_one_shot_iterator", "make_initializable_iterator", "as_numpy_iterator"});
}

bool is_dataset(TensorFlowFile& file, Node node, std::set<uint32_t>& seen) {
  node = unwrap(node);
  if (!seen.insert(node.index()).second) return true;
  const std::string_view name = file.api(node);
  if (name.starts_with("tf.data.") || name.starts_with("tensorflow_datasets.") || name.contains("dataset_from_"))
    return true;
  if (seen.size() > kLongestTrail) return false;
  if (node.is(Kind::Subscript)) return is_dataset(file, node.first(), seen);
  if (node.is(Kind::Call)) {
    const Node function = file.context.names().definition(callee(node));
    const Node last = function[Field::Body].last();
    const Node source = function ? (last.is(Kind::Return) ? last.first() : node.missing()) : receiver(node);
    return source && is_dataset(file, source, seen);
  }
  if (!node.is(Kind::Identifier)) return false;
  const auto bindings = file.context.scopes().reaching(node);
  return !bindings.empty() && std::ranges::all_of(bindings, [&](const Binding* binding) {
    if (binding->how == Binding::Assigned) return is_dataset(file, binding->value, seen);
    // What arrives from elsewhere is known by what the function goes on to do with it.
    const std::string_view around = file.context.scopes().scope_of(binding->name).text();
    return binding->how != Binding::Imported && (around.contains(".prefetch(") || around.contains("AUTOTUNE"));
  });
}

class DatasetTrail {
 public:
  explicit DatasetTrail(TensorFlowFile& file) : file_(file) {}

  void follow(Node value) {
    value = with_parentheses(value);
    if (!seen_.insert(value.index()).second) return;
    const Node parent = value.parent();
    if (seen_.size() > kLongestTrail) return end(false);
    if (parent.is(Kind::Attribute)) return follow_method(parent);
    if (parent.is(Kind::Assignment)) return follow_readers(parent.first());
    if (parent.is(Kind::Return)) return follow_result(parent.enclosing(Kind::Function));
    if (parent.is(Kind::Lambda)) return follow_input_function(parent);
    if (parent.is(Kind::For)) return end(updates(parent[Field::Body]));
    if (const Node call = call_taking(value)) return follow_argument(call, value);
    end(false);
  }

  DatasetUses uses;

 private:
  void end(bool trains) { (trains ? uses.trains : uses.other) = true; }
  bool updates(Node code) { return reaches_call(file_, code, {"apply_gradients", "minimize", "train_on_batch"}); }

  void follow_readers(Node target) {
    if (!target.is(Kind::Identifier, Kind::Attribute)) return end(false);
    for (const Node reader : readers_of(file_, target)) follow(reader);
  }

  void follow_method(Node attribute) {
    const std::string_view method = last_name(attribute);
    if (one_of(method, {"element_spec", "initializer", "cardinality", "output_types", "output_shapes"})) return;
    if (method == "get_next" && call_of(attribute)) return follow_batch(call_of(attribute));
    if (keeps_batches(method) && call_of(attribute)) return follow(call_of(attribute));
    end(false);
  }

  // One batch trains if a loss is minimised over it, or an input function returns it.
  void follow_batch(Node batch) {
    const Node statement = statement_of(batch), function = batch.enclosing(Kind::Function);
    const Node last = function[Field::Body].last();
    if (feeds_loss(batch) || updates(statement)) return end(true);
    const bool returned = last.is(Kind::Return) && (last == statement || last.previous() == statement);
    if (returned && !updates(function)) return follow_result(function);
    end(false);
  }

  bool feeds_loss(Node value) {
    if (!seen_.insert(value.index()).second || seen_.size() > kLongestTrail) return false;
    const Node statement = statement_of(value);
    if (reaches_call(file_, statement, {"minimize", "compute_gradients", "gradients", "gradient"})) return true;
    if (!statement.first().is(Kind::Assignment)) return false;
    for (const Node target : statement.first().first().walk()) {
      if (!target.is(Kind::Identifier)) continue;
      for (const Node reader : readers_of(file_, target)) {
        if (feeds_loss(reader)) return true;
      }
    }
    return false;
  }

  void follow_result(Node function) {
    if (file_.context.scopes().scope_of(function).is(Kind::Class)) return end(false);
    uses.returned_by.push_back(function[Field::Name].text());
    for (const Node name : file_.context.scopes().references(function[Field::Name])) {
      call_of(name) ? follow(call_of(name)) : follow_input_function(name);
    }
  }

  void follow_input_function(Node function) {
    const Node call = call_taking(function);
    const std::string_view name = callee_name(call);
    if (name == "partial") return follow_input_function(call);
    if (name.ends_with("distribute_datasets_from_function")) return follow(call);
    end(one_of(name, {"train", "TrainSpec"}) && argument(call, 0, "input_fn") == function);
  }

  void follow_argument(Node call, Node value) {
    const std::string_view name = callee_name(call);
    if (name == "len" || name == "cardinality") return;
    if (name == "next") return follow_batch(call);
    if (one_of(name, {"iter", "enumerate", "tqdm", "experimental_distribute_dataset", "split_batches",
                      "make_one_shot_iterator", "make_initializable_iterator"})) {
      return follow(call);
    }
    if (one_of(name, {"fit", "fit_generator"}) && receiver(call)) return end(argument(call, 0, "x") == value);
    const Node parameter = parameter_for(file_.context.names().definition(callee(call)), call, value);
    parameter ? follow_readers(parameter) : end(false);
  }

  TensorFlowFile& file_;
  std::set<uint32_t> seen_;
};

}  // namespace

bool reaches_call(TensorFlowFile& file, Node code, std::initializer_list<std::string_view> names) {
  std::vector<Node> waiting = {code};
  std::set<uint32_t> seen;
  while (!waiting.empty() && seen.size() < kLongestTrail) {
    const Node part = waiting.back();
    waiting.pop_back();
    for (const Node node : part.walk()) {
      if (node.is(Kind::Call) && one_of(callee_name(node), names)) return true;
      const Node function = ends_name(node) ? file.context.names().definition(node) : node.missing();
      if (function.is(Kind::Function) && seen.insert(function.index()).second) waiting.push_back(function);
    }
  }
  return false;
}

std::vector<Node> readers_of(TensorFlowFile& file, Node target) {
  std::vector<Node> readers;
  if (target.is(Kind::Attribute)) {
    for (const Node node : file.context.root().walk()) {
      if (node.is(Kind::Attribute) && last_name(node) == last_name(target) && !is_store(node)) readers.push_back(node);
    }
    return readers;
  }
  for (const Node reader : file.context.scopes().references(target)) {
    const auto bindings = file.context.scopes().reaching(reader);
    const auto is_target = [&](const Binding* binding) { return binding->name == target; };
    if (std::ranges::any_of(bindings, is_target)) readers.push_back(reader);
  }
  return readers;
}

Node argument_for(Node function, Node call, Node parameter) {
  int position = 0;
  for (const Node declared : function[Field::Parameters].children()) {
    if (parameter_name(declared) == parameter) return argument(call, position, parameter.text());
    if (position > 0 || parameter_name(declared).text() != "self") ++position;
  }
  return call.missing();
}

Node parameter_for(Node function, Node call, Node value) {
  return parameter_name(function[Field::Parameters].children().find(
      [&](Node declared) { return argument_for(function, call, parameter_name(declared)) == value; }));
}

Node batched_dataset(TensorFlowFile& file, Node call) {
  const std::string_view method = callee_name(call);
  if (method == "map_and_batch" && file.called(call).starts_with("tf.")) return call_taking(call);
  std::set<uint32_t> seen;
  const bool batches =
      one_of(method, {"batch", "padded_batch"}) && receiver(call) && is_dataset(file, receiver(call), seen);
  return batches ? call : call.missing();
}

DatasetUses uses_of(TensorFlowFile& file, Node dataset) {
  DatasetTrail trail(file);
  trail.follow(dataset);
  return trail.uses;
}

}  // namespace offramp
