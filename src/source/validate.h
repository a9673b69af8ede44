#pragma once

#include "source/syntax.h"

namespace offramp {

// Finds the syntax errors that tree-sitter lets through: Python 2, wrong indentation, and arguments out of order.
std::optional<SyntaxError> find_accepted_error(Node root);

}  // namespace offramp
