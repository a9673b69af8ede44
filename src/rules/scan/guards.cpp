#include "rules/scan/guards.h"

#include <algorithm>

#include "rules/torch/branches.h"

namespace offramp {

bool has_fallback(Context& context, Node use) {
  if (is_optional_import(statement_of(use))) return true;
  const Node name = root_of(use.is(Kind::Call) ? callee(use) : use);
  if (!name.is(Kind::Identifier)) return false;
  const auto bindings = context.scopes().reaching(name);
  return std::ranges::any_of(bindings, [](const Binding* binding) {
    return binding->how == Binding::Imported && is_optional_import(statement_of(binding->name));
  });
}

}  // namespace offramp
