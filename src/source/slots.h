// How one slot's name is made from another's.
#pragma once

#include <functional>
#include <string_view>

#include "source/flow_graph.h"

namespace offramp {

inline Slot mix(Slot slot, uint64_t part) {
  slot = (slot ^ (part + 0x9E3779B97F4A7C15)) * 0xBF58476D1CE4E5B9;
  slot = (slot ^ (slot >> 31)) * 0x94D049BB133111EB;
  return slot ^ (slot >> 29);
}

inline Slot mix(Slot slot, std::string_view part) { return mix(slot, std::hash<std::string_view>()(part)); }

inline Slot result_of(Slot callable) { return mix(callable, "<result>"); }

}  // namespace offramp
