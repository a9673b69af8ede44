#include "source/validate.h"

#include <set>

#include "source/shapes.h"

namespace offramp {
namespace {

std::optional<SyntaxError> check_indentation(Node block) {
  if (block.is(Kind::Block) && !block.first()) return SyntaxError{block.begin(), "expected an indented block"};
  std::optional<std::string_view> expected;
  if (block.is(Kind::Module)) expected = "";
  for (const Node statement : block.children()) {
    const auto indent = own_indent(statement);
    if (!indent) continue;
    if (!expected) expected = indent;
    if (indent->size() != expected->size()) return SyntaxError{statement.begin(), "unexpected indentation"};
  }
  return std::nullopt;
}

std::optional<SyntaxError> check_argument_order(Node arguments) {
  std::set<std::string_view> keywords;
  bool after_keyword = false;
  for (const Node argument : arguments.children()) {
    if (argument.is(Kind::Keyword) && !keywords.insert(argument.first().text()).second) {
      return SyntaxError{argument.begin(), "a keyword argument is repeated"};
    }
    if (argument.is(Kind::Keyword, Kind::DictSplat)) {
      after_keyword = true;
    } else if (after_keyword && !argument.text().starts_with('*')) {
      return SyntaxError{argument.begin(), "a positional argument follows a keyword argument"};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<SyntaxError> find_accepted_error(Node root) {
  for (const Node node : root.walk()) {
    std::optional<SyntaxError> error;
    if (node.is(Kind::Module, Kind::Block)) error = check_indentation(node);
    if (node.is(Kind::Arguments)) error = check_argument_order(node);
    if (node.is(Kind::Exec) || (node.is(Kind::Print) && !node.first().is(Kind::Chevron))) {
      error = SyntaxError{node.begin(), "this statement is Python 2"};
    }
    if (node.is(Kind::DottedName) && node.first().next() && node.field() == Field::Name &&
        (node.parent().is(Kind::ImportFrom) || node.parent().parent().is(Kind::ImportFrom))) {
      error = SyntaxError{node.begin(), "`from` cannot import a dotted name"};
    }
    if (node.is(Kind::Try) && !node.first().next()) error = SyntaxError{node.begin(), "expected except or finally"};
    if (error) return error;
  }
  return std::nullopt;
}

}  // namespace offramp
