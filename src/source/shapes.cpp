#include "source/shapes.h"

#include <cctype>

#include "source/lines.h"
#include "util/text.h"

namespace offramp {
namespace {

bool is_positional(Node node) { return !node.is(Kind::Keyword, Kind::ListSplat, Kind::DictSplat); }

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

}  // namespace

Node unwrap(Node node) {
  while (node.is(Kind::Parenthesized)) node = node.first();
  return node;
}

Node with_parentheses(Node node) {
  while (node.parent().is(Kind::Parenthesized)) node = node.parent();
  return node;
}

std::string_view last_name(Node node) {
  if (node.is(Kind::Attribute)) return node.first().next().text();
  return node.is(Kind::Identifier) ? node.text() : std::string_view();
}

std::string_view callee_name(Node call) { return call.is(Kind::Call) ? last_name(call.first()) : std::string_view(); }

Node receiver(Node call) {
  return call.is(Kind::Call) && call.first().is(Kind::Attribute) ? call.first().first() : call.missing();
}

Node call_of(Node node) {
  node = with_parentheses(node);
  return node.field() == Field::Function ? node.parent() : node.missing();
}

Node root_of(Node node) {
  while (node.is(Kind::Attribute, Kind::Parenthesized)) node = node.first();
  return node;
}

Node::Range arguments(Node call) {
  const Node list = call[Field::Arguments];
  // A lone generator expression stands in place of the list.
  if (list.is(Kind::Generator)) return {{list, false}, {{list.tree(), list.past()}, false}};
  return list.children();
}

Node argument(Node call, int position, std::string_view keyword) {
  int index = 0;
  for (const Node node : arguments(call)) {
    if (node.is(Kind::ListSplat)) position = -1;
    if (node.is(Kind::Keyword) && node.first().text() == keyword) return node.first().next();
    if (is_positional(node) && index++ == position) return node;
  }
  return call.missing();
}

int positional_count(Node call) {
  int count = 0;
  for (const Node node : arguments(call)) count += is_positional(node) ? 1 : 0;
  return count;
}

bool has_splat(Node call) {
  return static_cast<bool>(arguments(call).find([](Node node) { return node.is(Kind::ListSplat, Kind::DictSplat); }));
}

Node call_taking(Node value) {
  Node list = with_parentheses(value).parent();
  if (list.is(Kind::Keyword)) list = list.parent();
  return list.is(Kind::Arguments) && list.parent().is(Kind::Call) ? list.parent() : value.missing();
}

std::string_view keyword_of(Node value) {
  const Node holder = with_parentheses(value).parent();
  return holder.is(Kind::Keyword) ? holder.first().text() : std::string_view();
}

std::string_view string_body(Node string) {
  const std::string_view text = string.text();
  const size_t open = text.find_first_of("\"'");
  const size_t width = text.size() - open >= 6 && text[open + 1] == text[open] && text[open + 2] == text[open] ? 3 : 1;
  return text.size() < open + 2 * width ? text.substr(0, 0) : text.substr(open + width, text.size() - open - 2 * width);
}

std::optional<std::string_view> plain_string(Node node) {
  node = unwrap(node);
  if (!node.is(Kind::String) || node.first()) return std::nullopt;
  const std::string_view prefix = node.text().substr(0, node.text().find_first_of("\"'"));
  if (prefix.find_first_of("bB") != std::string_view::npos) return std::nullopt;
  return string_body(node);
}

std::string_view operator_of(Node node) {
  const Node left = node.first();
  const std::string_view between = node.tree().source().substr(left.end(), left.next().begin() - left.end());
  for (std::string_view line : split(between, '\n')) {
    line = trim(line.substr(0, line.find_first_of("#\\")));
    if (!line.empty()) return line;
  }
  return {};
}

Node parameter_name(Node parameter) {
  while (parameter && !parameter.is(Kind::Identifier)) parameter = parameter.first();
  return parameter;
}

Node with_decorators(Node definition) {
  return definition.parent().is(Kind::Decorated) ? definition.parent() : definition;
}

Node without_decorators(Node statement) { return statement.is(Kind::Decorated) ? statement.last() : statement; }

Node statement_of(Node node) {
  while (node && !node.parent().is(Kind::Block, Kind::Module)) node = node.parent();
  return node;
}

bool is_statement(Node call) {
  return call.parent().is(Kind::ExpressionStatement) && !call.next() && call.parent().first() == call;
}

bool is_docstring(Node statement) {
  return statement.is(Kind::ExpressionStatement) && statement.first().is(Kind::String, Kind::Concatenated);
}

bool is_store(Node node) {
  while (node.parent().is(Kind::PatternList, Kind::TuplePattern, Kind::ListPattern, Kind::ListSplatPattern,
                          Kind::ExpressionList, Kind::Tuple, Kind::List, Kind::ListSplat)) {
    node = node.parent();
  }
  return node.parent().is(Kind::Delete, Kind::AsTarget) ||
         (node.field() == Field::Left &&
          node.parent().is(Kind::Assignment, Kind::AugmentedAssignment, Kind::For, Kind::ForClause));
}

bool is_inert(Node node) {
  return !node.walk().find([](Node part) { return part.is(Kind::Call, Kind::Named, Kind::Yield, Kind::Await); });
}

std::optional<std::string_view> own_indent(Node statement) {
  std::string_view before = statement.tree().source().substr(0, statement.begin());
  if (before.starts_with(kBom)) before.remove_prefix(kBom.size());
  const size_t start = before.find_last_not_of(" \t") + 1;
  if (start > 0 && !std::string_view("\n\r\f").contains(before.substr(start - 1, 1))) return std::nullopt;
  const std::string_view earlier = before.substr(0, start);
  const bool continued = (earlier.ends_with("\\\n") || earlier.ends_with("\\\r\n")) &&
                         !earlier.substr(earlier.rfind('\n', start - 2) + 1).contains("#");
  if (continued) return std::nullopt;
  return before.substr(start);
}

bool is_main_guard(Node statement) {
  if (!statement.is(Kind::If)) return false;
  const std::string_view test = statement.first().text();
  return test.contains("__name__") && test.contains("__main__") && test.contains("==");
}

bool under_main_guard(Node node) {
  for (; node; node = node.parent()) {
    if (node.field() == Field::Consequence && is_main_guard(node.parent())) return true;
  }
  return false;
}

bool has_word(std::string_view text, std::string_view word) {
  if (word.empty()) return false;
  const auto boundary = [&](size_t at) {
    if (at == 0 || at == text.size()) return true;
    const char before = text[at - 1];
    const char after = text[at];
    if (std::isalpha(static_cast<unsigned char>(before)) == 0 || std::isalpha(static_cast<unsigned char>(after)) == 0) {
      return true;
    }
    return is_upper(after) && (is_lower(before) || (at + 1 < text.size() && is_lower(text[at + 1])));
  };
  const auto folded = [](char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; };
  for (size_t at = 0; at + word.size() <= text.size(); ++at) {
    if (folded(text[at]) != word.front()) continue;
    if (std::ranges::equal(text.substr(at, word.size()), word, {}, folded) && boundary(at) &&
        boundary(at + word.size())) {
      return true;
    }
  }
  return false;
}

}  // namespace offramp
