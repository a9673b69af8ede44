// Python's scopes, and every place that binds a name in them.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "source/syntax.h"

namespace offramp {

struct Binding {
  enum How : uint8_t {
    Imported,   // value: the import's item
    Defined,    // value: the function or class
    Assigned,   // value: the right-hand side
    Entered,    // value: the context manager of `with ... as`
    Parameter,  // value: the parameter
    Unknown,    // a loop variable, an unpacked item, `+=`, `del`, a caught exception or a pattern
  };
  Node name;
  Node value;
  How how;
};

class Scopes {
 public:
  explicit Scopes(const Tree& tree);

  // The module, function, lambda, class or comprehension whose variable `name` is when used at `place`. Missing if
  // nothing binds it.
  [[nodiscard]] Node owner(Node place, std::string_view name) const;
  [[nodiscard]] Node scope_of(Node node) const { return {node.tree(), scope_[node.index()]}; }
  // In source order.
  [[nodiscard]] const std::vector<Binding>& bindings(Node scope, std::string_view name) const;
  // The bindings that may hold where `identifier` is read.
  [[nodiscard]] std::vector<const Binding*> reaching(Node identifier) const;
  // Every read of the variable that `bound_name` sets.
  [[nodiscard]] std::vector<Node> references(Node bound_name) const;

  // The class whose method has `node` as its first parameter.
  [[nodiscard]] Node class_of_self(Node node) const;
  // What a class's body and its methods' `self.name = ...` bind.
  [[nodiscard]] std::vector<const Binding*> fields(Node holder, std::string_view name) const;

  [[nodiscard]] const std::vector<Binding>& imports() const { return imports_; }
  [[nodiscard]] const std::vector<std::string>& star_imports() const { return stars_; }

 private:
  struct Key {
    uint32_t scope;
    std::string_view name;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const { return std::hash<std::string_view>()(key.name) + key.scope; }
  };
  using Map = std::unordered_map<Key, std::vector<Binding>, KeyHash>;

  void visit(Node node);
  void bind_target(Node target, Node value, Binding::How how);
  void bind(Node scope, const Binding& binding);

  std::vector<uint32_t> scope_;
  Map variables_;
  Map fields_;
  std::unordered_map<Key, uint32_t, KeyHash> declared_;  // `global` and `nonlocal`, to the scope meant
  std::vector<Binding> imports_;
  std::vector<std::string> stars_;
  mutable std::unordered_map<Key, std::vector<Node>, KeyHash> references_;  // filled on first use
};

// One item of an import statement.
struct ImportedName {
  std::string module;   // after `from`, with any leading dots; empty for a plain `import`
  std::string loaded;   // all that the item names: "a.b" for `import a.b` and for `from a import b`
  std::string meaning;  // of the bound name: "a" for `import a.b`
  Node bound;           // the identifier that is bound
};
ImportedName imported_name(Node item);
// A dotted name without white space.
std::string dotted_text(Node name);

// Whether an identifier reads a variable, rather than binding one or naming an attribute, keyword or module.
bool is_reference(Node identifier);

}  // namespace offramp
