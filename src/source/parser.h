// The bridge to tree-sitter's Python grammar.
#pragma once

#include "source/syntax.h"

namespace offramp {

std::optional<SyntaxError> parse_python(std::string_view source, std::vector<NodeData>& nodes);

}  // namespace offramp
