// Imports that the code can do without.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

// Whether the code goes on if this import statement fails or is skipped: it lies in a `try` that catches ImportError
// and does not give up, or behind a test of whether the library is there.
bool is_optional_import(Node statement);

// Whether `use`, a name or a call, is guarded as an optional import is, or rests on such an import.
bool has_fallback(Context& context, Node use);

}  // namespace offramp
