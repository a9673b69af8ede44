// Where a file's values come from and go to, as slots and edges for a FlowGraph.
//
// It follows assignments, calls, returns, fields and imports. A container stands for its items, and a method or a
// field of an unknown object for every one of that name, so the answers say what may be, not what must be.
#pragma once

#include "source/flow_graph.h"
#include "source/modules.h"
#include "source/names.h"

namespace offramp {

// What Python alone says of a value. Rules add bits of their own from kFirstFreeBit on.
inline constexpr Bits kUnknown = 1 << 0, kNone = 1 << 1, kInt = 1 << 2, kText = 1 << 3, kMapping = 1 << 4;
inline constexpr int kFirstFreeBit = 5;

struct Origins {
  std::vector<Slot> slots;
  Bits bits = 0;
};

Slot slot_named(std::string_view kind, std::string_view name);

class Values {
 public:
  // Adds what the caller knows of an expression, and returns true if there is no more to say.
  using Describe = std::function<bool(Node, Origins&)>;

  Values(std::string_view path, Names& names, const Modules& modules, Describe describe);

  // Adds the edges of every statement.
  void connect(Node root);

  void collect(Node expression, Origins& origins);
  Origins origins(Node expression);
  void flow(Node value, Slot to);
  void flow(Slot from, Slot to) { facts_.edges.emplace_back(from, to); }
  void seed(Slot slot, Bits bits) { facts_.seeds.emplace_back(slot, bits); }
  // Seeds each slot that `expression` reads.
  void seed(Node expression, Bits bits);

  // The slot of a literal, of a name where it is bound, or of what a function or class gives when called.
  [[nodiscard]] Slot slot(Node node) const;
  // What any object holds under this attribute or key.
  static Slot field(std::string_view name) { return slot_named("field", name); }
  // The slots that a call made in another file reaches, for the function or class that `callee` names.
  [[nodiscard]] std::optional<Slot> callable(Node callee);
  [[nodiscard]] std::vector<Slot> exported_as(Node definition) const;
  // Where a call of `callee` puts its first argument.
  std::optional<Slot> first_parameter(Node callee);

  [[nodiscard]] const FlowFacts& facts() const { return facts_; }

 private:
  struct Parameter {
    Node name;
    int position;  // negative if it can only be given by keyword
  };

  void collect_name(Node identifier, Origins& origins);
  void collect_attribute(Node attribute, Origins& origins);
  void collect_call(Node call, Origins& origins);
  void collect_binary(Node binary, Origins& origins);
  void flow(const Origins& from, Slot to);
  void assign(Node target, const Origins& value);
  void assign(Node target, Node value);
  void connect_definition(Node definition);
  void connect_call(Node call);
  void connect_return(Node statement);
  void connect_import(const Binding& binding);
  void publish(Node bound_name);
  [[nodiscard]] std::vector<Parameter> parameters(Node definition) const;
  [[nodiscard]] Slot global(std::string_view kind, std::string_view dotted) const;
  [[nodiscard]] std::vector<Slot> globals(std::string_view kind, std::string_view name) const;
  bool is_own(std::string_view dotted);

  std::string_view path_;
  Slot file_;
  Names& names_;
  const Modules& modules_;
  Describe describe_;
  FlowFacts facts_;
  std::unordered_map<std::string_view, bool> own_;
};

}  // namespace offramp
