#include "source/scopes.h"

#include <algorithm>

#include "source/shapes.h"
#include "util/text.h"

namespace offramp {
namespace {

// A variable that is bound more often than this is unknown, which keeps the cost of a file linear.
constexpr size_t kMostBindings = 64;

bool is_comprehension(Node node) {
  return node.is(Kind::ListComprehension, Kind::SetComprehension, Kind::DictComprehension, Kind::Generator);
}

bool is_static(Node function) {
  return function.parent().is(Kind::Decorated) && function.parent().children().find([](Node decorator) {
    return decorator.is(Kind::Decorator) && decorator.first().text() == "staticmethod";
  });
}

// Whether control cannot reach `use` without having passed `binding`.
bool dominates(const Binding& binding, Node use) {
  if (binding.how == Binding::Parameter) return true;
  if (binding.how == Binding::Unknown || binding.name.parent().is(Kind::Named)) return false;
  const Node statement = statement_of(binding.name);
  return statement.parent().contains(use) && (binding.how == Binding::Entered || !statement.contains(use));
}

// A binding takes effect after its right-hand side.
uint32_t effective_from(const Binding& binding) {
  const Node holder = binding.name.enclosing(Kind::Assignment, Kind::Named, Kind::Block);
  return holder.is(Kind::Assignment, Kind::Named) ? holder.end() : binding.name.end();
}

}  // namespace

std::string dotted_text(Node name) {
  std::string text(name.text());
  std::erase_if(text, [](char c) { return std::string_view(" \t\r\n\\").contains({&c, 1}); });
  return text;
}

ImportedName imported_name(Node item) {
  const bool aliased = item.is(Kind::AliasedImport);
  const Node path = aliased ? item.first() : item;
  ImportedName name{dotted_text(item.parent()[Field::ModuleName]), dotted_text(path), "",
                    aliased ? item.last() : path.first()};
  if (!name.module.empty()) name.loaded = name.module + (name.module.ends_with('.') ? "" : ".") + name.loaded;
  name.meaning = aliased || !name.module.empty() ? name.loaded : std::string(name.bound.text());
  return name;
}

bool is_reference(Node identifier) {
  const Node parent = identifier.parent();
  switch (parent.kind()) {
    case Kind::Attribute:
      return identifier.field() == Field::Object;
    case Kind::DottedName:
      // In a pattern, `a.b` and `A(...)` read their first name, and a lone name is bound.
      return parent.first() == identifier && parent.enclosing(Kind::CasePattern) &&
             (identifier.next() || parent.parent().is(Kind::ClassPattern));
    case Kind::AliasedImport:
    case Kind::Parameters:
    case Kind::LambdaParameters:
    case Kind::TypedParameter:
    case Kind::ListSplatPattern:
    case Kind::DictSplatPattern:
    case Kind::KeywordPattern:
    case Kind::SplatPattern:
    case Kind::MemberType:
    case Kind::Global:
    case Kind::Nonlocal:
      return false;
    default:
      return identifier.field() != Field::Name && !is_store(identifier);
  }
}

Scopes::Scopes(const Tree& tree) : scope_(tree.size()) {
  variables_.reserve(tree.size() / 16);
  for (const Node node : tree.root().walk()) {
    const Node parent = node.parent();
    const bool opens = (parent.is(Kind::Function, Kind::Lambda, Kind::Class) && node.field() == Field::Body) ||
                       parent.is(Kind::Module) || is_comprehension(parent);
    scope_[node.index()] = opens ? parent.index() : scope_[parent.index()];
    // A comprehension's first iterable belongs to the scope around it.
    if (parent.is(Kind::ForClause) && node.field() == Field::Right && parent.parent().child(1) == parent) {
      scope_[node.index()] = scope_[parent.parent().index()];
    }
  }
  for (const Node node : tree.root().walk()) visit(node);
}

void Scopes::visit(Node node) {
  switch (node.kind()) {
    case Kind::Import:
    case Kind::ImportFrom:
      for (const Node item : node.children()) {
        if (item.is(Kind::Wildcard)) stars_.push_back(dotted_text(node.first()));
        if (item.field() != Field::Name) continue;
        imports_.push_back({item.is(Kind::AliasedImport) ? item.last() : item.first(), item, Binding::Imported});
        bind(scope_of(node), imports_.back());
      }
      break;
    case Kind::Function:
    case Kind::Class:
      bind(scope_of(node), {node[Field::Name], node, Binding::Defined});
      break;
    case Kind::Parameters:
    case Kind::LambdaParameters:
      for (const Node parameter : node.children()) {
        if (const Node name = parameter_name(parameter)) bind(node.parent(), {name, parameter, Binding::Parameter});
      }
      break;
    case Kind::Assignment: {
      Node value = node[Field::Right];
      while (value.is(Kind::Assignment)) value = value[Field::Right];
      // An annotation without a value binds nothing, except as a class's field.
      if (value || scope_of(node).is(Kind::Class)) bind_target(node.first(), value, Binding::Assigned);
      break;
    }
    case Kind::Named: {
      Node scope = scope_of(node);
      while (is_comprehension(scope)) scope = scope_of(scope);
      bind(scope, {node.first(), node.last(), Binding::Assigned});
      break;
    }
    case Kind::AugmentedAssignment:
    case Kind::For:
    case Kind::ForClause:
    case Kind::Delete:
    case Kind::SplatPattern:
      bind_target(node.first(), node.missing(), Binding::Unknown);
      break;
    case Kind::AsPattern:
      bind_target(node.last().is(Kind::AsTarget) ? node.last().first() : node.last(), node.first(),
                  node.parent().is(Kind::WithItem) ? Binding::Entered : Binding::Unknown);
      break;
    case Kind::DottedName:
      if (node.enclosing(Kind::CasePattern) && !is_reference(node.first())) {
        bind_target(node.first(), node.missing(), Binding::Unknown);
      }
      break;
    case Kind::Global:
    case Kind::Nonlocal:
      for (const Node name : node.children()) {
        const Node scope = scope_of(node);
        const Node outer = node.is(Kind::Global) ? node.tree().root() : owner(scope, name.text());
        declared_[{scope.index(), name.text()}] = (outer ? outer : scope_of(scope)).index();
      }
      break;
    default:
      break;
  }
}

void Scopes::bind_target(Node target, Node value, Binding::How how) {
  if (target.is(Kind::Identifier)) {
    bind(scope_of(target), {target, value, how});
  } else if (target.is(Kind::Attribute)) {
    if (const Node holder = class_of_self(target.first())) {
      fields_[{holder.index(), last_name(target)}].push_back({target.last(), value, how});
    }
  } else if (!target.is(Kind::Subscript)) {
    // `a, b = x, y` assigns item by item.
    const auto starred = [](Node item) { return item.is(Kind::ListSplat, Kind::ListSplatPattern); };
    const bool paired = how == Binding::Assigned && unwrap(value).is(Kind::ExpressionList, Kind::Tuple) &&
                        !unwrap(value).children().find(starred) && !target.children().find(starred);
    Node item = paired ? unwrap(value).first() : target.missing();
    for (const Node part : target.children()) {
      bind_target(part, item, item ? how : Binding::Unknown);
      item = item.next();
    }
  }
}

void Scopes::bind(Node scope, const Binding& binding) {
  Key key{scope.index(), binding.name.text()};
  if (const auto moved = declared_.find(key); moved != declared_.end()) key.scope = moved->second;
  auto& all = variables_[key];
  if (all.size() < kMostBindings) {
    all.push_back(binding);
  } else if (binding.how != Binding::Imported) {
    all.back() = {binding.name, binding.name.missing(), Binding::Unknown};
  }
}

const std::vector<Binding>& Scopes::bindings(Node scope, std::string_view name) const {
  static const std::vector<Binding> none;
  const auto found = variables_.find({scope.index(), name});
  return found == variables_.end() ? none : found->second;
}

Node Scopes::owner(Node place, std::string_view name) const {
  const Node innermost = scope_of(place);
  for (Node scope = innermost; scope; scope = scope_of(scope)) {
    if (scope.is(Kind::Class) && scope != innermost) continue;
    if (!declared_.empty()) {
      const auto moved = declared_.find({scope.index(), name});
      if (moved != declared_.end()) return {place.tree(), moved->second};
    }
    const auto& bound = bindings(scope, name);
    if (bound.empty()) continue;
    // A class body reads the outer variable until its own is bound.
    if (scope.is(Kind::Class) && bound.front().name != place && place.begin() < effective_from(bound.front())) continue;
    return scope;
  }
  return place.missing();
}

std::vector<const Binding*> Scopes::reaching(Node identifier) const {
  const Node scope = owner(identifier, identifier.text());
  const auto& all = bindings(scope, identifier.text());
  std::vector<const Binding*> found;
  const bool ordered = all.size() > 1 && all.size() < kMostBindings && scope == scope_of(identifier);
  for (const Binding& binding : all) {
    if (!ordered || (binding.how != Binding::Parameter && scope_of(binding.name) != scope)) found.push_back(&binding);
  }
  if (!ordered) return found;

  const Binding* last_certain = nullptr;
  for (auto binding = all.rbegin(); binding != all.rend() && last_certain == nullptr; ++binding) {
    if (effective_from(*binding) > identifier.begin()) continue;
    found.push_back(&*binding);
    if (dominates(*binding, identifier)) last_certain = &*binding;
  }
  // A later binding comes round again in a loop that the certain one lies outside of.
  for (Node loop = identifier.enclosing(Kind::For, Kind::While); scope.contains(loop);
       loop = loop.enclosing(Kind::For, Kind::While)) {
    if (last_certain != nullptr && loop.contains(last_certain->name)) break;
    for (const Binding& binding : all) {
      if (loop.contains(binding.name) && effective_from(binding) > identifier.begin()) found.push_back(&binding);
    }
  }
  return found;
}

std::vector<Node> Scopes::references(Node bound_name) const {
  if (references_.empty()) {
    references_[{0, ""}];
    for (const Node node : bound_name.tree().root().walk()) {
      if (!node.is(Kind::Identifier) || !is_reference(node)) continue;
      references_[{owner(node, node.text()).index(), node.text()}].push_back(node);
    }
  }
  const auto found = references_.find({owner(bound_name, bound_name.text()).index(), bound_name.text()});
  return found == references_.end() ? std::vector<Node>() : found->second;
}

Node Scopes::class_of_self(Node node) const {
  if (!node.is(Kind::Identifier) || !one_of(node.text(), {"self", "cls"})) return node.missing();
  const Node method = owner(node, node.text());
  if (!method.is(Kind::Function) || !scope_of(method).is(Kind::Class) || is_static(method)) return node.missing();
  return parameter_name(method[Field::Parameters].first()).text() == node.text() ? scope_of(method) : node.missing();
}

std::vector<const Binding*> Scopes::fields(Node holder, std::string_view name) const {
  std::vector<const Binding*> found;
  for (const Binding& binding : bindings(holder, name)) found.push_back(&binding);
  if (const auto stored = fields_.find({holder.index(), name}); stored != fields_.end()) {
    for (const Binding& binding : stored->second) found.push_back(&binding);
  }
  return found;
}

}  // namespace offramp
