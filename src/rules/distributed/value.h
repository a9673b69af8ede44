// What is known of a value when each rank has a slice of the batch.
#pragma once

#include <deque>

#include "rules/distributed/program.h"

namespace offramp::ddp {

// How the ranks' values make up the one that a single process would have.
enum class Extent : uint8_t {
  Nothing,  // zero, None or an empty container, which fits any other
  Same,     // each rank has it whole
  Samples,  // each has its own samples' rows
  Count,    // the number of those
  Sum,      // the ranks' values add up to it
  Mean,     // it is their mean, weighted by their samples
  Inverse,  // one over a count
  Unknown,
};

enum Trait : uint8_t {
  kDrifts = 1 << 0,    // whole, but perhaps not equal on all ranks: a clock, a random number, a result of evaluation
  kInexact = 1 << 1,   // its divisor or its rows are not simply the samples
  kCoupled = 1 << 2,   // no weight turns the ranks' values into the whole batch's
  kReduced = 1 << 3,   // made whole by batch_sum or batch_mean, and so without a gradient
  kCollated = 1 << 4,  // transposed or from a collate_fn, so the first dimension may be another than the batch
  kPerRank = 1 << 5,   // made from the rank's or the process's number, and so meant to differ
  kTwoWays = 1 << 6,   // a loader that may or may not be wrapped
  kReported = 1 << 7,  // a finding says already that it covers one rank
};
// What text, or anything else that is worked out from a value, takes over from it.
inline constexpr uint8_t kVaries = kDrifts | kPerRank;

struct Object;
struct Frame;
using Objects = std::set<Object*>;

struct Value {
  Extent extent = Extent::Same;
  uint8_t traits = 0;
  bool of_step = false;      // a variable that was set within the training step, rather than one that outlives it
  Objects objects;           // what it may be
  Objects models;            // whose parameters it may hold
  std::string library;       // the dotted name of what an import gave
  std::string_view text;     // of a literal
  std::vector<Value> items;  // of a tuple, list or dictionary, each with its `key` in the last
  std::string_view key;
  Site iterated;            // of `enumerate(loader)` and its kin: where the loader is written
  bool enumerated = false;  // each item comes with its number

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool is_whole() const { return extent <= Extent::Same; }
  // Whether a collective can make it whole.
  [[nodiscard]] bool is_reducible() const { return extent >= Extent::Count && extent <= Extent::Mean; }
  [[nodiscard]] Value as(Extent other) const { return {.extent = other, .traits = traits}; }
};

using Variables = std::map<std::string_view, Value>;

// Something that a script made, one for each site and chain of calls.
struct Object {
  enum Type : uint8_t { Opaque, Package, Function, Class, Instance, Loader, Loss };

  Type type = Opaque;
  Site site;
  std::string maker;  // the library's name for what made it; of a package, its path
  Variables fields;
  Frame* frame = nullptr;  // around a function, or of a package
  std::vector<Value> bases;
  Object* of_class = nullptr;
  Object* self = nullptr;   // of a bound method
  Object* owner = nullptr;  // the model that this is a layer of
  Value result;             // what a loss gives, or a loader's batch
  Objects models;           // that it was made from
  bool is_model = false;

  std::string_view fault;  // why a loader cannot be sharded
};

// One call of a function, or a module's top level.
struct Frame {
  File* file = nullptr;
  Frame* outer = nullptr;
  Site function;
  Object* self = nullptr;
  Object* method_of = nullptr;
  Variables variables;
  std::optional<Value> returned;
  size_t first_condition = 0;  // of those that are open, the first that is its own
  size_t open_branches = 0;
};

// A value that may be either.
Value either(const Value& first, const Value& second);
void merge(Variables& into, const Variables& other);
// A container as any one of its items.
Value flattened(const Value& value);
Value arithmetic(const Value& left, std::string_view operation, const Value& right);

}  // namespace offramp::ddp
