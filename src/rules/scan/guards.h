// Whether code that needs CUDA has something to run in its place.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

// Whether `use`, a name or a call, is guarded as an optional import is, or rests on such an import.
bool has_fallback(Context& context, Node use);

}  // namespace offramp
