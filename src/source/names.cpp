#include "source/names.h"

#include "source/shapes.h"
#include "util/text.h"

namespace offramp {
namespace {

// Longer chains of calls and attributes name nothing that a rule asks about.
constexpr size_t kLongestName = 200;

bool is_builtin(std::string_view name) {
  constexpr std::string_view kBuiltins =
      " abs all any bool bytes callable dict enumerate eval exec exit filter float format frozenset getattr hasattr id "
      "int isinstance issubclass iter len list map max min next object open print quit range repr reversed round set "
      "setattr slice sorted str sum super tuple type vars zip __import__ ";
  const std::string word = " " + std::string(name) + " ";
  return kBuiltins.contains(word);
}

}  // namespace

Names::Names(const Tree& tree, Exports exports) : scopes_(tree), exports_(std::move(exports)), resolved_(tree.size()) {}

std::string_view Names::resolve(Node node) {
  auto& known = resolved_[node.index()];
  if (known) return *known;
  if (depth_ > Tree::kDeepest) return {};
  known = std::string_view();  // a name that is defined by itself is unknown
  ++depth_;
  const std::string_view name = compute(node);
  --depth_;
  known = name.size() > kLongestName ? std::string_view() : name;
  return *known;
}

std::string_view Names::compute(Node node) {
  switch (node.kind()) {
    case Kind::Identifier:
      return is_reference(node) ? resolve_identifier(node) : std::string_view();
    case Kind::Attribute:
      return resolve_attribute(node);
    case Kind::Parenthesized:
    case Kind::Type:
      return resolve(node.first());
    case Kind::Call: {
      const std::string_view called = resolve(node.first());
      if (called.empty()) return {};
      if (const auto module = plain_string(argument(node, 0)); module && called == "importlib.import_module") {
        return *module;
      }
      return keep(std::string(called) + "()");
    }
    default:
      return {};
  }
}

std::string_view Names::member(std::string_view owner, std::string_view name) {
  std::string passed_on = exports_(owner, name, false);
  if (!passed_on.empty()) return keep(std::move(passed_on));
  return keep(std::string(owner).append(owner.ends_with('.') ? "" : ".").append(name));
}

std::string_view Names::resolve_attribute(Node attribute) {
  const std::string_view name = last_name(attribute);
  if (const Node owner = scopes_.class_of_self(attribute.first())) return agreed_meaning(scopes_.fields(owner, name));
  const std::string_view owner = resolve(attribute.first());
  return owner.empty() ? owner : member(owner, name);
}

std::string_view Names::resolve_identifier(Node identifier) {
  const auto bindings = scopes_.reaching(identifier);
  return bindings.empty() ? resolve_unbound(identifier.text()) : agreed_meaning(bindings);
}

std::string_view Names::resolve_unbound(std::string_view name) {
  const auto& stars = scopes_.star_imports();
  for (auto module = stars.rbegin(); module != stars.rend(); ++module) {
    if (std::string found = exports_(*module, name, true); !found.empty()) return keep(std::move(found));
  }
  return is_builtin(name) ? keep("builtins." + std::string(name)) : std::string_view();
}

std::string_view Names::agreed_meaning(const std::vector<const Binding*>& bindings) {
  std::string_view agreed;
  for (const Binding* binding : bindings) {
    if (binding->value.is(Kind::None) && binding->how == Binding::Assigned) continue;  // a placeholder
    const std::string_view name = meaning(*binding);
    if (name.empty() || (!agreed.empty() && name != agreed)) return {};
    agreed = name;
  }
  return agreed;
}

std::string_view Names::meaning(const Binding& binding) {
  if (binding.how == Binding::Assigned || binding.how == Binding::Entered) return resolve(binding.value);
  if (binding.how != Binding::Imported && binding.how != Binding::Defined) return {};
  std::string_view& known = declared_[binding.name.index()];
  if (!known.empty()) return known;
  if (binding.how == Binding::Defined) return known = keep("<here>." + std::string(binding.name.text()));
  const ImportedName imported = imported_name(binding.value);
  return known = imported.module.empty() ? keep(imported.meaning) : member(imported.module, leaf_of(imported.meaning));
}

Node Names::definition(Node node) const {
  std::vector<const Binding*> bindings;
  if (node.is(Kind::Identifier)) bindings = scopes_.reaching(node);
  if (node.is(Kind::Attribute)) {
    if (const Node owner = scopes_.class_of_self(node.first())) bindings = scopes_.fields(owner, last_name(node));
  }
  return bindings.size() == 1 && bindings[0]->how == Binding::Defined ? bindings[0]->value : node.missing();
}

}  // namespace offramp
