// Where an expression's value comes from. value_edges.cpp has where statements send it.
#include "source/values.h"

#include "source/shapes.h"
#include "source/slots.h"
#include "util/text.h"

namespace offramp {

Slot slot_named(std::string_view kind, std::string_view name) { return mix(mix(0, kind), name); }

Values::Values(std::string_view path, Names& names, const Modules& modules, Describe describe)
    : path_(path), file_(slot_named("file", path)), names_(names), modules_(modules), describe_(std::move(describe)) {}

Slot Values::slot(Node node) const { return mix(file_, node.index()); }

bool Values::is_own(std::string_view dotted) {
  if (dotted.empty() || dotted.starts_with("builtins.") || dotted.contains("(")) return false;
  const auto [entry, fresh] = own_.emplace(dotted, false);
  if (fresh) entry->second = !is_under(dotted, "torch") && modules_.owns(path_, dotted);
  return entry->second;
}

// A package may pass a name on from any of its modules, so a name taken from one stands for all of that name.
Slot Values::global(std::string_view kind, std::string_view dotted) const {
  const std::string_view module = leaf_of(owner_of(dotted));
  return mix(slot_named(kind, leaf_of(dotted)), modules_.has_plain_module(module) ? module : "*");
}

std::vector<Slot> Values::globals(std::string_view kind, std::string_view name) const {
  std::vector<Slot> slots;
  if (!path_.ends_with("__init__.py")) slots.push_back(mix(slot_named(kind, name), module_leaf(path_)));
  if (modules_.is_package(folder_of(path_))) slots.push_back(mix(slot_named(kind, name), "*"));
  return slots;
}

std::vector<Slot> Values::exported_as(Node definition) const {
  const std::string_view name = definition[Field::Name].text();
  const Node scope = names_.scopes().scope_of(definition);
  if (scope.is(Kind::Module)) return globals("callable", name);
  if (scope.is(Kind::Class) && !name.starts_with("__")) return {slot_named("method", name)};
  return {};
}

std::optional<Slot> Values::callable(Node callee) {
  const std::string_view name = names_.resolve(callee);
  // `Model.from_config(...)` is a method, although its name resolves.
  const std::string_view owner = leaf_of(owner_of(name));
  const bool on_class = !owner.empty() && owner[0] >= 'A' && owner[0] <= 'Z';
  if (is_own(name) && !on_class) return global("callable", name);
  const bool library = !name.empty() && !name.starts_with('<') && !name.contains("(") && !is_own(name);
  if (library) return std::nullopt;
  if (callee.is(Kind::Attribute)) return slot_named("method", last_name(callee));
  for (const std::string& module : names_.scopes().star_imports()) {
    if (callee.is(Kind::Identifier) && is_own(module))
      return global("callable", module + "." + std::string(callee.text()));
  }
  return std::nullopt;
}

Origins Values::origins(Node expression) {
  Origins found;
  collect(expression, found);
  return found;
}

void Values::collect(Node expression, Origins& found) {
  if (!expression || describe_(expression, found)) return;
  switch (expression.kind()) {
    case Kind::None:
      found.bits |= kNone;
      break;
    case Kind::Integer:
      found.bits |= kInt;
      break;
    case Kind::String:
    case Kind::Concatenated:
      found.bits |= kText;
      break;
    case Kind::Identifier:
      collect_name(expression, found);
      break;
    case Kind::Attribute:
      collect_attribute(expression, found);
      break;
    case Kind::Call:
      collect_call(expression, found);
      break;
    case Kind::Binary:
      collect_binary(expression, found);
      break;
    case Kind::Subscript: {
      const auto key = plain_string(expression.last());
      if (key) {
        found.slots.push_back(field(*key));
        found.bits |= kUnknown;
      } else {
        collect(expression.first(), found);
      }
      break;
    }
    case Kind::Conditional:
      collect(expression.first(), found);
      collect(expression.last(), found);
      break;
    case Kind::Dict:
    case Kind::DictComprehension:
      found.bits |= kMapping;
      for (const Node pair : expression.children()) {
        if (pair.is(Kind::Pair)) collect(pair.last(), found);
      }
      break;
    case Kind::Boolean:
    case Kind::ExpressionList:
    case Kind::List:
    case Kind::Set:
    case Kind::Tuple:
      for (const Node item : expression.children()) collect(item, found);
      break;
    case Kind::Assignment:
    case Kind::Named:
      collect(expression.last(), found);
      break;
    case Kind::Await:
    case Kind::Generator:
    case Kind::ListComprehension:
    case Kind::ListSplat:
    case Kind::Parenthesized:
    case Kind::SetComprehension:
      collect(expression.first(), found);
      break;
    default:
      found.bits |= kUnknown;
  }
}

void Values::collect_name(Node identifier, Origins& found) {
  const auto bindings = names_.scopes().reaching(identifier);
  for (const Binding* binding : bindings) {
    if (binding->how == Binding::Defined) {
      found.bits |= kUnknown;
    } else {
      found.slots.push_back(slot(binding->name));
    }
  }
  if (!bindings.empty()) return;
  found.bits |= kUnknown;
  for (const std::string& module : names_.scopes().star_imports()) {
    if (is_own(module)) found.slots.push_back(global("variable", module + "." + std::string(identifier.text())));
  }
}

void Values::collect_attribute(Node attribute, Origins& found) {
  const std::string_view name = last_name(attribute);
  const Node holder = names_.scopes().class_of_self(attribute.first());
  if (holder && !names_.scopes().fields(holder, name).empty()) {
    found.slots.push_back(mix(slot(holder), name));
    return;
  }
  const std::string_view dotted = names_.resolve(attribute);
  if (is_own(dotted)) {
    found.slots.push_back(global("variable", dotted));
  } else if (!dotted.empty() && !dotted.starts_with('<') && !dotted.contains("(")) {
    found.bits |= kUnknown;  // a library's
    return;
  }
  found.slots.push_back(field(name));
}

void Values::collect_binary(Node binary, Origins& found) {
  const std::string_view operation = operator_of(binary);
  if (!one_of(operation, {"+", "-", "%", "//"})) {
    found.bits |= kUnknown;
    return;
  }
  collect(binary.first(), found);
  if (operation == "%" && !binary.first().is(Kind::String)) collect(binary.last(), found);
}

void Values::collect_call(Node call, Origins& found) {
  const Node called = callee(call);
  const std::string_view name = names_.resolve(called);
  const std::string_view method = called.is(Kind::Attribute) ? last_name(called) : "";
  const auto keyed = [&](int position) {
    const auto key = plain_string(argument(call, position));
    if (key) found.slots.push_back(field(*key));
    found.bits |= kUnknown;
    collect(argument(call, position + 1, "default"), found);
    return key.has_value();
  };
  if (const Node definition = names_.definition(called)) {
    found.slots.push_back(slot(definition));
  } else if (one_of(name, {"builtins.int", "builtins.len", "builtins.range"})) {
    found.bits |= kInt;
  } else if (one_of(name, {"builtins.str", "builtins.list", "builtins.tuple", "builtins.sorted", "builtins.set",
                           "builtins.reversed", "builtins.iter", "builtins.next", "copy.copy", "copy.deepcopy"})) {
    collect(argument(call, 0), found);
  } else if (name == "builtins.dict") {
    found.bits |= kMapping;
  } else if (one_of(name, {"dataclasses.field", "pydantic.Field", "attr.ib", "attrs.field", "typer.Option"})) {
    collect(argument(call, 0, "default"), found);
    if (const Node factory = keyword_value(call, "default_factory")) {
      collect(factory.is(Kind::Lambda) ? factory.last() : factory, found);
    }
  } else if (name == "builtins.getattr") {
    keyed(1);
  } else if (name == "os.getenv" || one_of(method, {"get", "pop", "setdefault"})) {
    if (!keyed(0)) collect(receiver(call), found);
  } else if (one_of(method, {"format", "lower", "strip", "split", "partition", "values", "copy"})) {
    collect(receiver(call), found);
  } else {
    const auto target = callable(called);
    if (target) found.slots.push_back(result_of(*target));
    if (!target || !is_own(name)) found.bits |= kUnknown;
  }
}

}  // namespace offramp
