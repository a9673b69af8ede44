// The edits that settle one finding. Nothing happens until commit().
#pragma once

#include "rules/engine/context.h"

namespace offramp {

class Fix {
 public:
  Fix(Context& context, Node at, Stack stack = Stack::Torch)
      : context_(context), at_(at), stack_(stack), needs_vendor_(stack == Stack::Torch) {}

  // Whatever lay inside a replaced or removed node is not checked further.
  void replace(Node node, std::string text);
  void replace(uint32_t begin, uint32_t end, std::string text);
  void wrap(Node node, std::string before, std::string after);
  // `function(node)`.
  void pass_through(Node node, std::string_view function);
  // `function(object, arguments)` for `object.method(arguments)`.
  void call_as_function(Node call, std::string_view function);
  void prepend_argument(Node call, std::string_view text);
  void append_argument(Node call, std::string_view text);
  // Removes arguments of a call, or items of an import, with their commas. At least one item of an import must stay.
  void remove_items(const std::vector<Node>& items);
  // `text` may have several lines, without indentation.
  void insert_before(Node statement, std::string_view text);
  void insert_after(Node statement, std::string_view text);
  // Ahead of any added import: after `statement`, or without one at the top of the file.
  void insert_first(Node statement, std::string_view text);
  void remove_statement(Node statement);

  // How to write these at the place of the fix. Each is imported if it has to be.
  std::string spell(std::string_view dotted);
  std::string module(std::string_view dotted);
  std::string support(std::string_view name, std::string selection = {});
  [[nodiscard]] std::string quoted(std::string_view text) const;
  // The target's device, to put something on; and its type, to compare with. They differ in a portable port, which
  // puts things on the CPU when there is no accelerator.
  std::string device();
  std::string device_type();
  // For `from ... import name`: the support module as this file must name it.
  std::string support_source(std::string_view name, std::string selection = {});

  [[nodiscard]] const std::vector<Edit>& edits() const { return edits_; }

  // The edits run without the vendor's package.
  void stand_alone() { needs_vendor_ = false; }
  // Records an `auto` finding; or, where the edits cannot work, a `manual` one without them.
  void commit(const Rule& rule, std::string message);

 private:
  int order_around(Node node);
  [[nodiscard]] std::string remedy() const;

  Context& context_;
  Node at_;
  Stack stack_;
  std::vector<Edit> edits_;
  std::vector<Node> replaced_;
  Needs needs_;
  bool needs_vendor_;
  bool calls_support_ = false;
};

// The edit that puts lines after or before a statement, at its indentation. Lower `order` goes first.
Edit lines_after(Context& context, Node statement, std::string_view text, int order);
Edit lines_before(Context& context, Node statement, std::string_view text, int order);

}  // namespace offramp
