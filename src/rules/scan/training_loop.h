// Finds the loops that train.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

// If `loop` itself calls backward() or an optimizer's step(): what runs in each of its turns, in source order. That
// leaves out what is under an `if`, and inner loops and functions.
std::vector<Node> every_training_step(Context& context, Node loop);

}  // namespace offramp
