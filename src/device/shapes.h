// Shapes that the chip would have to compile for.
#pragma once

#include <ATen/core/ivalue.h>

#include <string_view>

namespace offramp::device {

// Records the first call of an operator with these shapes, and adds the call to the lazy graph.
// With `by_weight`, each layer is told apart by its second input.
void watch_shapes(std::string_view name, c10::ArrayRef<const c10::IValue> inputs, bool by_weight);

// Ends the lazy graph and returns its hash, which is 0 if it is empty.
int64_t cut_graph();

}  // namespace offramp::device
