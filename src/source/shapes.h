// Questions about the shape of syntax, which need no names.
#pragma once

#include "source/syntax.h"

namespace offramp {

// The expression inside any parentheses, and the outermost parentheses around one.
Node unwrap(Node node);
Node with_parentheses(Node node);

// Of a call: what is called, the last name of that (`to` in `x.to(...)`), and the object before it.
inline Node callee(Node call) { return call[Field::Function]; }
std::string_view callee_name(Node call);
Node receiver(Node call);
// The call of which `node` is the callee.
Node call_of(Node node);
// An identifier's text, or an attribute's last name.
std::string_view last_name(Node node);
// The `a` of `a.b.c`.
Node root_of(Node node);

// A call's arguments, as written.
Node::Range arguments(Node call);
// The value given at `position` (if not negative) or as `keyword`.
Node argument(Node call, int position, std::string_view keyword = {});
inline Node keyword_value(Node call, std::string_view keyword) { return argument(call, -1, keyword); }
int positional_count(Node call);
bool has_splat(Node call);
// The call that takes `value` directly as an argument, and the keyword under which it does.
Node call_taking(Node value);
std::string_view keyword_of(Node value);

// A string's bytes between the quotes, as written.
std::string_view string_body(Node string);
// The same for a text string without interpolation; otherwise nothing.
std::optional<std::string_view> plain_string(Node node);
// The first operator of a binary, boolean or comparison node.
std::string_view operator_of(Node node);

// A parameter's identifier, whatever its form.
Node parameter_name(Node parameter);
// A function or class with its decorators, or the definition inside them.
Node with_decorators(Node definition);
Node without_decorators(Node statement);
// The statement that holds `node`: the nearest child of a block or the module.
Node statement_of(Node node);
// Whether `call` is a statement by itself.
bool is_statement(Node call);
bool is_docstring(Node statement);
// Whether `node` is assigned to or deleted.
bool is_store(Node node);
// Whether evaluating `node` calls nothing.
bool is_inert(Node node);
// The white space before a statement that starts its line; otherwise nothing.
std::optional<std::string_view> own_indent(Node statement);
// Whether `statement` is `if __name__ == "__main__":`, and whether `node` lies in one.
bool is_main_guard(Node statement);
bool under_main_guard(Node node);
// The words of a name, in lower case: `isNpuAvailable` and `is_npu_available` both hold "npu".
bool has_word(std::string_view text, std::string_view word);

}  // namespace offramp
