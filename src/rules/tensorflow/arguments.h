// Edits to one argument of a call.
#pragma once

#include "rules/engine/fix.h"

namespace offramp {

// Gives `keyword` this value, in place of the one that the call has.
void set_argument(Fix& fix, Node call, Node given, std::string_view keyword, std::string_view value);
// Passes the argument through `function`, which also makes one if there is none.
void pass_argument_through(Fix& fix, Node call, Node given, std::string_view keyword, std::string_view function);

}  // namespace offramp
