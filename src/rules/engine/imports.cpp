#include "rules/engine/imports.h"

#include <algorithm>
#include <format>

#include "rules/engine/fix.h"
#include "rules/engine/watch.h"
#include "util/text.h"

namespace offramp {
namespace {

bool is_import(Node statement) { return statement.is(Kind::Import, Kind::ImportFrom); }

bool imports_framework(Node statement, Stack stack) {
  const std::string_view framework = stack == Stack::Torch ? "torch" : "tensorflow";
  return is_import(statement) && statement.children().find([&](Node item) {
    return item.field() == Field::Name && top_of(imported_name(item).loaded).starts_with(framework);
  });
}

// Whether an import has run, as far as its place shows, by the time `place` does.
bool runs_before(Context& context, Node statement, Node place) {
  const Node scope = context.scopes().scope_of(statement);
  if (!scope.contains(place) || scope.is(Kind::Class) || context.is_exempt(statement)) return false;
  if (under_type_checking(statement) && !under_type_checking(place)) return false;
  return statement.end() <= place.begin() || scope != context.scopes().scope_of(place);
}

// The last import in the unbroken run from `statement` that is of the framework and comes before `place`.
Node end_of_run(Context& context, Node statement, Node place, Stack stack) {
  Node last = statement;
  for (Node next = statement.next(); is_import(next) && !next.contains(place); next = next.next()) {
    if (imports_framework(next, stack) && !context.is_exempt(next)) last = next;
  }
  return last;
}

// The module that the target's import statement binds, and the name that it binds it to.
std::pair<std::string_view, std::string_view> vendor_binding(const Target& target) {
  const auto words = split((*target.facts)["import"], ' ');
  return words.size() < 2 ? std::pair<std::string_view, std::string_view>() : std::pair(words[1], words.back());
}

}  // namespace

std::string import_statement(std::string_view module, std::string_view alias) {
  const std::string_view leaf = leaf_of(module);
  const std::string as = alias == leaf ? "" : std::format(" as {}", alias);
  if (leaf == module) return std::format("import {}{}", module, as);
  const std::string_view owner = module.substr(0, module.size() - leaf.size());
  const bool only_dots = owner.find_first_not_of('.') == std::string_view::npos;
  return std::format("from {} import {}{}", only_dots ? owner : owner_of(module), leaf, as);
}

bool under_type_checking(Node node) {
  for (; node; node = node.parent()) {
    if (node.field() == Field::Consequence && last_name(node.parent().first()) == "TYPE_CHECKING") return true;
  }
  return false;
}

Node first_statement(Node root) {
  Node statement = root.first();
  if (is_docstring(statement)) statement = statement.next();
  while (statement.is(Kind::FutureImport)) statement = statement.next();
  return statement;
}

Node first_after_imports(Context& context, Node root) {
  const Node anchor = import_anchor(context, root.last());
  Node first = anchor && anchor.parent() == root ? anchor.next() : first_statement(root);
  while (is_import(first)) first = first.next();
  return first;
}

std::string spell_module(Context& context, Node place, std::string_view module, Needs& needs) {
  const Scopes& scopes = context.scopes();
  const auto means_module = [&](const Binding& binding) {
    return binding.value.is(Kind::None) || context.names().meaning(binding) == module;
  };
  const auto free_or_right = [&](std::string_view name) {
    const auto& bindings = scopes.bindings(scopes.owner(place, name), name);
    return std::ranges::all_of(bindings, means_module);
  };
  for (const Binding& binding : scopes.imports()) {
    const Node statement = binding.value.parent();
    const bool certain = statement.parent().contains(place) || scopes.scope_of(statement).is(Kind::Module);
    if (means_module(binding) && certain && runs_before(context, statement, place) &&
        free_or_right(binding.name.text())) {
      return std::string(binding.name.text());
    }
  }
  if (!context.writes_for(Destination::File)) {
    return module == kRuntimeName ? std::string(module) : std::format("{}.{}", kRuntimeName, leaf_of(module));
  }
  const auto [vendor_module, vendor_alias] = vendor_binding(context.target());
  std::string alias(module == vendor_module ? vendor_alias : leaf_of(module));
  // An import further down the same function would make the name local, and unbound here.
  while (!free_or_right(alias) || scopes.owner(place, alias).is(Kind::Function)) alias += '_';
  const bool usual = module == vendor_module && alias == vendor_alias;
  needs.imports.push_back(
      {usual ? std::string((*context.target().facts)["import"]) : import_statement(module, alias), place});
  return alias;
}

std::string spell_name(Context& context, Node place, std::string_view dotted, Needs& needs) {
  const std::string_view vendor_module = vendor_binding(context.target()).first;
  std::string_view module = top_of(dotted);
  if (!vendor_module.empty() && is_under(dotted, vendor_module)) {
    module = vendor_module;
  } else if (module == (*context.target().facts)["package"]) {
    module = owner_of(dotted);
  }
  return spell_module(context, place, module, needs).append(dotted.substr(module.size()));
}

bool has_vendor_import(Context& context, Node place) {
  const std::string_view package = (*context.target().facts)["package"];
  const auto& imports = context.scopes().imports();
  return std::ranges::any_of(imports, [&](const Binding& binding) {
    const std::string_view name = context.usual_name(context.names().meaning(binding));
    return (package.empty() ? is_under(name, "<support>") : is_under(name, package)) &&
           runs_before(context, binding.value.parent(), place);
  });
}

Node import_anchor(Context& context, Node place, Stack stack) {
  Node optional = place.missing();
  for (const Binding& binding : context.scopes().imports()) {
    const Node statement = binding.value.parent();
    if (statement.end() > place.begin() || !imports_framework(statement, stack) ||
        !runs_before(context, statement, place))
      continue;
    if (statement.parent().contains(place)) return end_of_run(context, statement, place, stack);
    // Where the file can do without torch, it can do without what comes with it.
    const bool sole = context.scopes().bindings(context.root(), "torch").size() <= 2;
    if (!optional && sole && binding.value.text() == "torch" && context.scopes().scope_of(statement).is(Kind::Module)) {
      optional = end_of_run(context, statement, place, stack);
    }
  }
  if (optional) return optional;
  Node last = place.missing();
  for (Node next = first_statement(context.root()); is_import(next) && !next.contains(place); next = next.next()) {
    if (!context.is_exempt(next)) last = next;
  }
  return last;
}

std::vector<Edit> import_edits(Context& context) {
  Needs& needs = context.needs();
  if (!context.writes_for(Destination::File)) return needs.watches;
  const std::string vendor_import((*context.target().facts)["import"]);
  std::vector<Needs::Import> wanted;
  for (const Node user : needs.vendor_users) {
    if (!vendor_import.empty() && !has_vendor_import(context, user)) wanted.push_back({vendor_import, user});
  }
  wanted.insert(wanted.end(), needs.imports.begin(), needs.imports.end());

  std::map<uint32_t, std::vector<std::string>> by_anchor;
  std::stable_sort(wanted.begin(), wanted.end(),
                   [](const auto& a, const auto& b) { return a.user.index() < b.user.index(); });
  for (const auto& [statement, user, stack] : wanted) {
    const auto has_it = [&statement = statement](const auto& lines) {
      return std::ranges::count(lines, statement) > 0;
    };
    const Node place = user;
    const bool served = std::ranges::any_of(by_anchor, [&](const auto& entry) {
      const Node anchor(place.tree(), entry.first);
      return has_it(entry.second) && (!anchor || anchor.parent().contains(place));
    });
    if (served) continue;
    auto& lines = by_anchor[import_anchor(context, user, stack).index()];
    if (!has_it(lines)) lines.push_back(statement);
  }

  std::vector<Edit> edits;
  for (auto& [index, lines] : by_anchor) {
    const auto rank = [&](const std::string& line) {
      return std::pair(line.contains(context.project().support_module()) ? 2 : line == vendor_import ? 1 : 0, line);
    };
    std::sort(lines.begin(), lines.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
    const Node anchor(context.root().tree(), index);
    edits.push_back(anchor ? lines_after(context, anchor, join(lines, "\n"), 0)
                           : lines_before(context, first_statement(context.root()), join(lines, "\n"), 0));
  }
  return edits;
}

}  // namespace offramp
