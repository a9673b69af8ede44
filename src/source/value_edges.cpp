// Where statements send values. values.cpp has where an expression's value comes from.
#include "source/shapes.h"
#include "source/slots.h"
#include "source/values.h"
#include "util/text.h"

namespace offramp {
namespace {

bool is_sequence(Node node) {
  return node.is(Kind::ExpressionList, Kind::Tuple, Kind::List, Kind::PatternList, Kind::TuplePattern,
                 Kind::ListPattern);
}

// The place of one item in the tuple that a function returns.
Slot item_of(Slot result, size_t position) { return mix(result, position); }

Node method_named(Node type, std::string_view name) {
  return without_decorators(type[Field::Body].children().find(
      [&](Node statement) { return without_decorators(statement)[Field::Name].text() == name; }));
}

}  // namespace

void Values::flow(const Origins& from, Slot to) {
  for (const Slot source : from.slots) flow(source, to);
  if (from.bits != 0) seed(to, from.bits);
}

void Values::flow(Node value, Slot to) { flow(origins(value), to); }

void Values::seed(Node expression, Bits bits) {
  for (const Slot source : origins(expression).slots) seed(source, bits);
}

// A name bound in a class is a field, and one bound in the module can be imported.
void Values::publish(Node bound_name) {
  const Node scope = names_.scopes().owner(bound_name, bound_name.text());
  if (scope.is(Kind::Class)) {
    flow(slot(bound_name), mix(slot(scope), bound_name.text()));
    flow(slot(bound_name), field(bound_name.text()));
  } else if (scope.is(Kind::Module)) {
    for (const Slot exported : globals("variable", bound_name.text())) flow(slot(bound_name), exported);
  }
}

void Values::assign(Node target, const Origins& value) {
  if (target.is(Kind::Identifier)) {
    flow(value, slot(target));
    publish(target);
  } else if (target.is(Kind::Attribute)) {
    const Node holder = names_.scopes().class_of_self(target.first());
    if (holder) flow(value, mix(slot(holder), last_name(target)));
    flow(value, field(last_name(target)));
  } else if (!target.is(Kind::Subscript)) {
    for (const Node part : target.children()) assign(part, value);
  } else if (const auto key = plain_string(target.last())) {
    flow(value, field(*key));
  } else {
    for (const Slot container : origins(target.first()).slots) flow(value, container);
  }
}

void Values::assign(Node target, Node value) {
  value = unwrap(value);
  if (!is_sequence(target)) return assign(target, origins(value));
  Node item = is_sequence(value) ? value.first() : value.missing();
  const Origins whole = item ? Origins() : origins(value);
  size_t position = 0;
  for (const Node part : target.children()) {
    if (item) {
      assign(part, item);
    } else if (value.is(Kind::Call)) {
      Origins one{.bits = whole.bits & kUnknown};
      for (const Slot result : whole.slots) one.slots.push_back(item_of(result, position));
      assign(part, one);
    } else {
      assign(part, whole);
    }
    item = item.next();
    ++position;
  }
}

std::vector<Values::Parameter> Values::parameters(Node definition) const {
  std::vector<Parameter> found;
  const Node function = definition.is(Kind::Class) ? method_named(definition, "__init__") : definition;
  int position = 0;
  if (!function) {  // a data class takes its fields
    for (const Node statement : definition[Field::Body].children()) {
      const Node declared = statement.first();
      if (declared.is(Kind::Assignment) && declared[Field::Type]) found.push_back({declared.first(), position++});
    }
    return found;
  }
  for (const Node parameter : function[Field::Parameters].children()) {
    const Node name = parameter_name(parameter);
    if (parameter.text().starts_with('*')) {
      position = -1;
    } else if (name && (position != 0 || !one_of(name.text(), {"self", "cls"}))) {
      found.push_back({name, position});
      if (position >= 0) ++position;
    }
  }
  return found;
}

std::optional<Slot> Values::first_parameter(Node called) {
  if (const Node definition = names_.definition(called)) {
    const auto all = parameters(definition);
    return all.empty() ? std::nullopt : std::optional(slot(all.front().name));
  }
  const auto target = callable(called);
  return target ? std::optional(mix(*target, uint64_t{0})) : std::nullopt;
}

void Values::connect_definition(Node definition) {
  for (const Slot exported : exported_as(definition)) {
    flow(slot(definition), result_of(exported));
    for (const auto& [name, position] : parameters(definition)) {
      facts_.entrances.emplace_back(mix(exported, name.text()), slot(name));
      if (position >= 0) facts_.entrances.emplace_back(mix(exported, position), slot(name));
    }
  }
  if (!definition.is(Kind::Function)) return;
  const std::string_view name = definition[Field::Name].text();
  for (const Node decorator : with_decorators(definition).children()) {
    if (!decorator.is(Kind::Decorator) || !decorator.text().ends_with("property")) continue;
    flow(slot(definition), mix(slot(names_.scopes().scope_of(definition)), name));
    flow(slot(definition), field(name));
  }
}

void Values::connect_return(Node statement) {
  const Node function = statement.enclosing(Kind::Function);
  const Node value = unwrap(statement.first());
  flow(value, slot(function));
  if (!value.is(Kind::ExpressionList, Kind::Tuple)) return;
  size_t position = 0;
  for (const Node item : value.children()) {
    const Slot place = item_of(slot(function), position);
    flow(item, place);
    for (const Slot exported : exported_as(function)) flow(place, item_of(result_of(exported), position));
    ++position;
  }
}

void Values::connect_call(Node call) {
  Node called = callee(call);
  const std::string_view method = called.is(Kind::Attribute) ? last_name(called) : "";
  if (one_of(method, {"append", "add", "extend"})) {
    for (const Slot container : origins(receiver(call)).slots) flow(argument(call, 0), container);
    return;
  }
  if (method == "__init__" && callee_name(receiver(call)) == "super") {
    called = call.enclosing(Kind::Class)[Field::Superclasses].first();
  }
  if (one_of(last_name(called), {"dict", "Namespace", "SimpleNamespace", "update", "set_defaults"})) {
    for (const Node given : arguments(call)) {
      if (given.is(Kind::Keyword)) flow(given.last(), field(given.first().text()));
    }
    return;
  }
  const Node definition = names_.definition(called);
  const auto target = definition ? std::nullopt : callable(called);
  if (definition) {
    for (const auto& [name, position] : parameters(definition)) flow(argument(call, position, name.text()), slot(name));
  } else if (target) {
    uint64_t position = 0;
    for (const Node given : arguments(call)) {
      if (given.is(Kind::ListSplat, Kind::DictSplat)) break;
      if (given.is(Kind::Keyword)) {
        flow(given.last(), mix(*target, given.first().text()));
      } else {
        flow(given, mix(*target, position++));
      }
    }
  }
}

void Values::connect_import(const Binding& binding) {
  const std::string_view name = names_.meaning(binding);
  if (!is_own(name)) return seed(slot(binding.name), kUnknown);
  flow(global("variable", name), slot(binding.name));
  publish(binding.name);
}

void Values::connect(Node root) {
  for (const Binding& binding : names_.scopes().imports()) connect_import(binding);
  for (const Node node : root.walk()) {
    switch (node.kind()) {
      case Kind::Assignment:
        assign(node.first(), node[Field::Right]);
        break;
      case Kind::AugmentedAssignment:
        assign(node.first(), Origins{.bits = kUnknown});
        break;
      case Kind::Named:
        assign(node.first(), node.last());
        break;
      case Kind::DefaultParameter:
      case Kind::TypedDefaultParameter:
        flow(node.last(), slot(node.first()));
        break;
      case Kind::For:
      case Kind::ForClause: {
        const Node items = node[Field::Right];
        if (is_sequence(node.first()) && names_.resolve(items) == "builtins.enumerate()") {
          assign(node.first().first(), Origins{.bits = kInt});
          assign(node.first().last(), origins(argument(items, 0)));
        } else {
          assign(node.first(), origins(items));
        }
        break;
      }
      case Kind::AsTarget:
        assign(node.first(), Origins{.bits = kUnknown});
        break;
      case Kind::Pair:
        if (const auto key = plain_string(node.first())) flow(node.last(), field(*key));
        break;
      case Kind::Function:
      case Kind::Class:
        connect_definition(node);
        break;
      case Kind::Return:
        connect_return(node);
        break;
      case Kind::Call:
        connect_call(node);
        break;
      default:
        break;
    }
  }
}

}  // namespace offramp
