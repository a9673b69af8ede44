// What the port does with one use of a name from the cuda-api tables.
#pragma once

#include "rules/engine/fix.h"

namespace offramp {

extern const Rule kCudaApiRule;
extern const Rule kCudaLibraryRule;

struct Verdict {
  enum class Action : uint8_t { Leave, Rename, Call, Value, Drop };

  Action action = Action::Leave;
  // Rename: a dotted name, which may lie under "<support>". Call: `name(arguments)`. Value: an expression.
  std::string to;
  // In a portable port, the code that gives a name of the support module its meaning on each target.
  std::string selection;
  // A finding beside the rewrite, or in place of it.
  std::optional<Level> level;
  std::string message;
  std::string remedy;
};

// `use` is the expression or the import item. Without one, the verdict is that for the name as a value.
std::optional<Verdict> judge_api(Context& context, const Target& target, std::string_view api, Node use);

// The longest part of an attribute chain that the tables know, with its verdict.
struct JudgedUse {
  Node node;
  std::string_view api;
  Verdict verdict;
};
std::optional<JudgedUse> judge_chain(Context& context, Node chain);

// Whether `condition` is a `given:` or `lacks:` of the tables, and holds for `call`.
bool arguments_meet(Node call, std::string_view condition);

const Rule& rule_for_api(std::string_view api);
// How a Rename's `to` is written at the place of `fix`.
std::string spell_target(Fix& fix, const Verdict& verdict);

}  // namespace offramp
