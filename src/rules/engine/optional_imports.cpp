#include "rules/engine/optional_imports.h"

#include <algorithm>

#include "rules/engine/imports.h"
#include "util/text.h"

namespace offramp {
namespace {

bool gives_up(Node handler) {
  return static_cast<bool>(handler.last().children().find([](Node statement) {
    return statement.is(Kind::Raise) || one_of(callee_name(statement.first()), {"exit", "quit", "_exit"});
  }));
}

bool survives_import_error(Node attempt) {
  const Node handler = attempt.children().find([](Node clause) {
    if (!clause.is(Kind::Except)) return false;
    return clause.first().is(Kind::Block) || clause.first().walk().find([](Node name) {
      return one_of(last_name(name), {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"});
    });
  });
  return handler && !gives_up(handler);
}

bool asks_whether_present(Node test) {
  const std::string text = lower(test.text());
  if (text.starts_with("not ") || text.contains("torch.cuda.")) return false;
  return text.contains("avail") || text.contains("find_spec") || text.contains("installed") || has_word(text, "has");
}

}  // namespace

bool is_optional_import(Node statement) {
  if (under_type_checking(statement)) return true;
  for (Node block = statement.parent(); block.is(Kind::Block); block = statement_of(block.parent()).parent()) {
    const Node holder = block.parent();
    if (holder.is(Kind::Function)) break;
    if (holder.is(Kind::Try) && survives_import_error(holder)) return true;
    if (holder.is(Kind::With) && holder.first().text().contains("suppress(")) return true;
    if (holder.is(Kind::If, Kind::Elif) && asks_whether_present(holder.first())) return true;
  }
  return false;
}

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
