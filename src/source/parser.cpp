#include "source/parser.h"

#include <tree_sitter/api.h>

#include <format>
#include <map>

#include "source/arena.h"
#include "source/grammar_view.h"

extern "C" const TSLanguage* offramp_python_language();

namespace offramp {
namespace {

const TSLanguage* python_language() {
  static const TSLanguage* const language = offramp_python_language();
  return language;
}

// The grammar's symbol and field numbers as Kind and Field. Kind::Absent marks what the tree leaves out.
struct Grammar {
  std::vector<Kind> kinds;
  std::vector<Field> fields;

  Grammar() {
#define OFFRAMP_KIND(name, grammar_name) {#grammar_name, Kind::name},
#define OFFRAMP_FIELD(name, grammar_name) {#grammar_name, Field::name},
    const std::map<std::string_view, Kind> kind_names = {
        {"comment", Kind::Absent},    {"line_continuation", Kind::Absent}, {"string_start", Kind::Absent},
        {"string_end", Kind::Absent}, {"string_content", Kind::Absent},    OFFRAMP_KINDS(OFFRAMP_KIND)};
    const std::map<std::string_view, Field> field_names = {OFFRAMP_FIELDS(OFFRAMP_FIELD)};
#undef OFFRAMP_KIND
#undef OFFRAMP_FIELD
    const TSLanguage* language = python_language();
    kinds.resize(ts_language_symbol_count(language), Kind::Absent);
    for (size_t symbol = 0; symbol < kinds.size(); ++symbol) {
      if (ts_language_symbol_type(language, symbol) != TSSymbolTypeRegular) continue;
      const auto found = kind_names.find(ts_language_symbol_name(language, symbol));
      kinds[symbol] = found == kind_names.end() ? Kind::Other : found->second;
    }
    fields.resize(ts_language_field_count(language) + 1, Field::Other);
    for (const auto& [name, field] : field_names) {
      fields[ts_language_field_id_for_name(language, name.data(), name.size())] = field;
    }
  }
};

uint32_t first_error_offset(TSNode root) {
  TSTreeCursor cursor = ts_tree_cursor_new(root);
  TSNode found = root;
  while (ts_tree_cursor_goto_first_child(&cursor)) {
    const auto faulty = [&] { return ts_node_has_error(ts_tree_cursor_current_node(&cursor)); };
    while (!faulty() && ts_tree_cursor_goto_next_sibling(&cursor)) {
    }
    if (!faulty()) break;
    found = ts_tree_cursor_current_node(&cursor);
  }
  return ts_node_start_byte(found);
}

std::optional<SyntaxError> flatten(TSNode root, std::string_view text, std::vector<NodeData>& nodes) {
  static const Grammar grammar;
  TSTreeCursor cursor = ts_tree_cursor_new(root);
  uint32_t parent = 0;
  size_t depth = 0;
  const auto close = [&] {
    NodeData& done = nodes[parent];
    done.past = nodes.size();
    // tree-sitter counts trailing comments into a block, and so into the statement that owns it.
    if (done.kind == Kind::Block && parent + 1 < done.past) {
      uint32_t last = done.past - 1;
      while (nodes[last].parent != parent) last = nodes[last].parent;
      done.end = nodes[last].end;
    }
    parent = done.parent;
  };
  for (;;) {
    const TSNode node = ts_tree_cursor_current_node(&cursor);
    if (const Kind kind = grammar.kinds[ts_node_symbol(node)]; kind != Kind::Absent) {
      if (depth == Tree::kDeepest) {
        return SyntaxError{ts_node_start_byte(node), std::format("it nests more than {} deep", Tree::kDeepest)};
      }
      nodes.push_back({ts_node_start_byte(node), ts_node_end_byte(node), parent, 0, kind,
                       grammar.fields[ts_tree_cursor_current_field_id(&cursor)]});
      parent = nodes.size() - 1;
      // A string without a prefix has no interpolation.
      const char first = kind == Kind::String ? text[nodes.back().begin] : ' ';
      const bool is_leaf = kind == Kind::Identifier || first == '"' || first == '\'';
      if (!is_leaf && ts_tree_cursor_goto_first_child(&cursor)) {
        ++depth;
        continue;
      }
      close();
    }
    while (!ts_tree_cursor_goto_next_sibling(&cursor)) {
      if (!ts_tree_cursor_goto_parent(&cursor)) return std::nullopt;
      --depth;
      close();
    }
  }
}

std::optional<SyntaxError> parse_view(std::string_view text, std::vector<NodeData>& nodes) {
  Arena arena;  // owns the tree and the cursors
  TSParser* parser = ts_parser_new();
  ts_parser_set_language(parser, python_language());
  const TSTree* tree = ts_parser_parse_string(parser, nullptr, text.data(), text.size());
  ts_parser_delete(parser);
  const TSNode root = ts_tree_root_node(tree);
  if (ts_node_has_error(root)) return SyntaxError{first_error_offset(root), "invalid syntax"};
  nodes.reserve(text.size() / 6);
  return flatten(root, text, nodes);
}

}  // namespace

std::optional<SyntaxError> parse_python(std::string_view source, std::vector<NodeData>& nodes) {
  nodes.assign(1, {});
  if (const size_t nul = source.find('\0'); nul != std::string_view::npos) {
    return SyntaxError{static_cast<uint32_t>(nul), "it holds NUL bytes, as UTF-16 does, which Python cannot read"};
  }
  std::string view = grammar_view(source);
  const auto error = parse_view(view, nodes);
  if (!error) return std::nullopt;
  nodes.assign(1, {});
  return bridge_grammar_gaps(view) ? parse_view(view, nodes) : error;
}

}  // namespace offramp
