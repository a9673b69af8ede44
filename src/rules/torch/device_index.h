// Cards that are named by a bare number.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

// 0, or a call that gives the current card.
bool is_first_or_current_card(Context& context, Node value);
// Whether `value` is a device or a device's name, and neither an index nor None.
bool is_whole_device(Context& context, Node value);

}  // namespace offramp
