// Spreads bits along the edges between the places that hold values.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace offramp {

// A variable, parameter, field or literal, named by a hash that is the same in every file.
using Slot = uint64_t;
using Bits = uint32_t;

struct FlowFacts {
  std::vector<std::pair<Slot, Slot>> edges;  // a value may pass from the first to the second
  // Edges that count only if something else mentions their first slot, such as those into a function nobody calls.
  std::vector<std::pair<Slot, Slot>> entrances;
  std::vector<std::pair<Slot, Bits>> seeds;
};

struct FlowLaws {
  Bits forward = 0;   // what a value is: these follow the edges
  Bits backward = 0;  // how a value is used: these run against them
  // The further bits that a slot earns from those it has. It is first asked when all seeds have spread.
  Bits (*derive)(Bits) = nullptr;
};

class FlowGraph {
 public:
  void add(const FlowFacts& facts);
  // Call once, after the last add(). The result does not depend on their order.
  void solve(const FlowLaws& laws);
  [[nodiscard]] Bits bits(Slot slot) const;

 private:
  [[nodiscard]] size_t position(Slot slot) const;
  uint32_t intern(Slot slot);

  std::vector<uint32_t> table_ = std::vector<uint32_t>(1024);  // open addressing; 0 is empty
  std::vector<Slot> slots_ = {0};
  std::vector<Bits> bits_ = {0};
  std::vector<std::pair<uint32_t, uint32_t>> edges_;
  std::vector<Slot> entrance_sources_;
  std::vector<uint32_t> entrance_targets_;
};

}  // namespace offramp
