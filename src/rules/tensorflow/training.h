// What TensorFlow code does with its datasets and losses, as far as one file shows it.
#pragma once

#include "rules/tensorflow/file.h"

namespace offramp {

// Whether `code`, or a function of this file that it names, calls a method or function of one of these names.
bool reaches_call(TensorFlowFile& file, Node code, std::initializer_list<std::string_view> names);
// The expressions that read what an assignment or a parameter binds to `target`.
std::vector<Node> readers_of(TensorFlowFile& file, Node target);
// The parameter of `function` that `call` gives `value` to, and the other way round.
Node parameter_for(Node function, Node call, Node value);
Node argument_for(Node function, Node call, Node parameter);

// The dataset that `call` returns, if it batches one; otherwise missing.
Node batched_dataset(TensorFlowFile& file, Node call);

struct DatasetUses {
  bool trains = false;
  bool other = false;                         // evaluation, or anything that could not be followed
  std::vector<std::string_view> returned_by;  // functions that other files may call

  [[nodiscard]] bool only_trains() const { return trains && !other; }
};
DatasetUses uses_of(TensorFlowFile& file, Node dataset);

// How a loss depends on the size of its batch.
struct LossShape {
  enum Over : uint8_t { Nothing, Mean, Sum, Unknown };
  Over batch = Nothing;
  std::vector<Node> weight_terms;  // added terms that depend on the weights alone
};
LossShape shape_of_loss(TensorFlowFile& file, Node loss);

}  // namespace offramp
