#include "source/flow_graph.h"

#include <numeric>
#include <span>

namespace offramp {
namespace {

// Each slot's neighbours in one direction.
class Adjacency {
 public:
  Adjacency(size_t slots, const std::vector<std::pair<uint32_t, uint32_t>>& edges, bool reversed)
      : starts_(slots + 1), neighbours_(edges.size()) {
    for (const auto& [from, to] : edges) ++starts_[reversed ? to : from];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (const auto& [from, to] : edges) neighbours_[--starts_[reversed ? to : from]] = reversed ? from : to;
  }

  std::span<const uint32_t> operator[](uint32_t slot) const {
    return {neighbours_.data() + starts_[slot], starts_[slot + 1] - starts_[slot]};
  }

 private:
  std::vector<uint32_t> starts_, neighbours_;
};

}  // namespace

size_t FlowGraph::position(Slot slot) const {
  const size_t mask = table_.size() - 1;
  size_t at = slot & mask;
  while (table_[at] != 0 && slots_[table_[at]] != slot) at = (at + 1) & mask;
  return at;
}

uint32_t FlowGraph::intern(Slot slot) {
  if (slots_.size() * 3 > table_.size() * 2) {
    table_.assign(table_.size() * 2, 0);
    for (uint32_t id = 1; id < slots_.size(); ++id) table_[position(slots_[id])] = id;
  }
  uint32_t& id = table_[position(slot)];
  if (id == 0) {
    id = slots_.size();
    slots_.push_back(slot);
    bits_.push_back(0);
  }
  return id;
}

Bits FlowGraph::bits(Slot slot) const { return bits_[table_[position(slot)]]; }

void FlowGraph::add(const FlowFacts& facts) {
  for (const auto& [from, to] : facts.edges) edges_.emplace_back(intern(from), intern(to));
  for (const auto& [slot, seed] : facts.seeds) {
    const uint32_t id = intern(slot);
    bits_[id] |= seed;
  }
  for (const auto& [from, to] : facts.entrances) {
    entrance_sources_.push_back(from);
    entrance_targets_.push_back(intern(to));
  }
}

void FlowGraph::solve(const FlowLaws& laws) {
  for (size_t i = 0; i < entrance_sources_.size(); ++i) {
    if (const uint32_t from = table_[position(entrance_sources_[i])]) edges_.emplace_back(from, entrance_targets_[i]);
  }
  entrance_sources_ = std::vector<Slot>();
  entrance_targets_ = std::vector<uint32_t>();
  const Adjacency after(slots_.size(), edges_, false);
  const Adjacency before(slots_.size(), edges_, true);
  edges_ = std::vector<std::pair<uint32_t, uint32_t>>();

  std::vector<uint32_t> changed;
  const auto raise = [&](uint32_t id, Bits more) {
    if ((more & ~bits_[id]) == 0) return;
    bits_[id] |= more;
    changed.push_back(id);
  };
  for (const bool deriving : {false, true}) {
    for (uint32_t start = 1; start < slots_.size(); ++start) {
      if (bits_[start] != 0) changed.push_back(start);
      while (!changed.empty()) {
        const uint32_t id = changed.back();
        changed.pop_back();
        if (deriving) raise(id, laws.derive(bits_[id]));
        for (const uint32_t next : after[id]) raise(next, bits_[id] & laws.forward);
        for (const uint32_t next : before[id]) raise(next, bits_[id] & laws.backward);
      }
    }
  }
}

}  // namespace offramp
