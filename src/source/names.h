// Name resolution: what an expression means, as a dotted name such as "torch.cuda.amp.autocast".
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>

#include "source/scopes.h"

namespace offramp {

class Names {
 public:
  // What `name` means when it comes from `module`: a dotted name if that is known, otherwise empty. It answers for
  // star imports, and for what the project's own modules pass on from libraries.
  using Exports = std::function<std::string(std::string_view module, std::string_view name, bool starred)>;

  Names(const Tree& tree, Exports exports);

  // Follows imports, aliases, shadowing, simple assignments, `with ... as`, and `self.x` assigned in one way. A call
  // adds "()": `torch.cuda.Stream().wait`. Built-ins are under "builtins", the file's own functions and classes under
  // "<here>", and a relative import keeps its dots. Empty means unknown.
  std::string_view resolve(Node node);
  // The meaning that one binding gives its name.
  std::string_view meaning(const Binding& binding);
  // The function or class of this file that a name, or `self.name`, refers to.
  [[nodiscard]] Node definition(Node node) const;

  [[nodiscard]] const Scopes& scopes() const { return scopes_; }
  // Makes a string last as long as this object.
  std::string_view keep(std::string text) { return texts_.emplace_back(std::move(text)); }

 private:
  std::string_view compute(Node node);
  std::string_view resolve_identifier(Node identifier);
  std::string_view resolve_attribute(Node attribute);
  std::string_view resolve_unbound(std::string_view name);
  std::string_view agreed_meaning(const std::vector<const Binding*>& bindings);
  std::string_view member(std::string_view owner, std::string_view name);

  Scopes scopes_;
  Exports exports_;
  std::deque<std::string> texts_;
  std::vector<std::optional<std::string_view>> resolved_;
  std::unordered_map<uint32_t, std::string_view> declared_;  // by the name in an import or definition
  size_t depth_ = 0;
};

// Whether `name` is `prefix`, or lies under it.
inline bool is_under(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && (name.size() == prefix.size() || name[prefix.size()] == '.');
}

// "torch" of "torch.cuda.amp", "torch.cuda" of it, and "amp" of it.
inline std::string_view top_of(std::string_view name) { return name.substr(0, name.find_first_of(".(")); }
inline std::string_view owner_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}
inline std::string_view leaf_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace offramp
