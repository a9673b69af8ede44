// A Python file's syntax tree: tree-sitter's named nodes, without comments, in one array in source order.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

// clang-format off
#define OFFRAMP_KINDS(X)                                                                                            \
  X(AliasedImport, aliased_import) X(Arguments, argument_list) X(AsPattern, as_pattern)                             \
  X(AsTarget, as_pattern_target) X(Assert, assert_statement) X(Assignment, assignment) X(Attribute, attribute)      \
  X(AugmentedAssignment, augmented_assignment) X(Await, await) X(Binary, binary_operator) X(Block, block)           \
  X(Boolean, boolean_operator) X(Break, break_statement) X(Call, call) X(Case, case_clause)                         \
  X(CasePattern, case_pattern) X(Chevron, chevron) X(Class, class_definition) X(ClassPattern, class_pattern)        \
  X(Comparison, comparison_operator) X(Concatenated, concatenated_string) X(Conditional, conditional_expression)    \
  X(Continue, continue_statement) X(Decorated, decorated_definition) X(Decorator, decorator)                        \
  X(DefaultParameter, default_parameter) X(Delete, delete_statement) X(Dict, dictionary)                            \
  X(DictComprehension, dictionary_comprehension) X(DictSplat, dictionary_splat)                                     \
  X(DictSplatPattern, dictionary_splat_pattern) X(DottedName, dotted_name) X(Elif, elif_clause)                     \
  X(Else, else_clause) X(Except, except_clause) X(Exec, exec_statement) X(ExpressionList, expression_list)          \
  X(ExpressionStatement, expression_statement) X(False, false) X(Finally, finally_clause) X(Float, float)           \
  X(For, for_statement) X(ForClause, for_in_clause) X(Function, function_definition)                                \
  X(FutureImport, future_import_statement) X(Generator, generator_expression) X(Global, global_statement)           \
  X(Identifier, identifier) X(If, if_statement) X(IfClause, if_clause) X(Import, import_statement)                  \
  X(ImportFrom, import_from_statement) X(Integer, integer) X(Interpolation, interpolation)                          \
  X(Keyword, keyword_argument) X(KeywordPattern, keyword_pattern) X(KeywordSeparator, keyword_separator)            \
  X(Lambda, lambda) X(LambdaParameters, lambda_parameters) X(List, list) X(ListComprehension, list_comprehension)   \
  X(ListPattern, list_pattern) X(ListSplat, list_splat) X(ListSplatPattern, list_splat_pattern)                     \
  X(Match, match_statement) X(MemberType, member_type) X(Module, module) X(Named, named_expression) X(None, none)   \
  X(Nonlocal, nonlocal_statement) X(Not, not_operator) X(Pair, pair) X(Parameters, parameters)                      \
  X(Parenthesized, parenthesized_expression) X(Pass, pass_statement) X(PatternList, pattern_list)                   \
  X(Print, print_statement) X(Raise, raise_statement) X(RelativeImport, relative_import)                            \
  X(Return, return_statement) X(Set, set) X(SetComprehension, set_comprehension) X(Slice, slice)                    \
  X(SplatPattern, splat_pattern) X(String, string) X(Subscript, subscript) X(True, true) X(Try, try_statement)      \
  X(Tuple, tuple) X(TuplePattern, tuple_pattern) X(Type, type) X(TypedDefaultParameter, typed_default_parameter)    \
  X(TypedParameter, typed_parameter) X(Unary, unary_operator) X(While, while_statement)                             \
  X(Wildcard, wildcard_import) X(With, with_statement) X(WithClause, with_clause) X(WithItem, with_item)            \
  X(Yield, yield)

#define OFFRAMP_FIELDS(X)                                                                                           \
  X(Alias, alias) X(Alternative, alternative) X(Arguments, arguments) X(Attribute, attribute) X(Body, body)         \
  X(Condition, condition) X(Consequence, consequence) X(Definition, definition) X(Function, function) X(Key, key)   \
  X(Left, left) X(ModuleName, module_name) X(Name, name) X(Object, object) X(Parameters, parameters)                \
  X(ReturnType, return_type) X(Right, right) X(Subject, subject) X(Subscript, subscript)                            \
  X(Superclasses, superclasses) X(Type, type) X(Value, value)
// clang-format on

#define OFFRAMP_ENUMERATOR(name, grammar_name) name,
enum class Kind : uint8_t { Absent, Other, OFFRAMP_KINDS(OFFRAMP_ENUMERATOR) Count };
enum class Field : uint8_t { Other, OFFRAMP_FIELDS(OFFRAMP_ENUMERATOR) };
#undef OFFRAMP_ENUMERATOR

struct NodeData {
  uint32_t begin = 0;
  uint32_t end = 0;
  uint32_t parent = 0;
  uint32_t past = 0;  // the index after the last descendant
  Kind kind = Kind::Absent;
  Field field = Field::Other;
};

class Tree;

// A handle, valid while its Tree lives. A missing node is false, has Kind::Absent, and yields missing nodes.
class Node {
 public:
  struct Range;

  Node(const Tree& tree, uint32_t index) : tree_(&tree), index_(index) {}
  explicit operator bool() const { return index_ != 0; }
  bool operator==(const Node& other) const { return index_ == other.index_; }

  [[nodiscard]] Kind kind() const { return data().kind; }
  template <class... Kinds>
  [[nodiscard]] bool is(Kinds... kinds) const {
    return ((kind() == kinds) || ...);
  }
  // The role that this node has in its parent.
  [[nodiscard]] Field field() const { return data().field; }
  [[nodiscard]] uint32_t index() const { return index_; }
  [[nodiscard]] uint32_t past() const { return data().past; }
  [[nodiscard]] uint32_t begin() const { return data().begin; }
  [[nodiscard]] uint32_t end() const { return data().end; }
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] const Tree& tree() const { return *tree_; }

  [[nodiscard]] Node missing() const { return {*tree_, 0}; }
  [[nodiscard]] Node parent() const { return {*tree_, data().parent}; }
  [[nodiscard]] Node first() const { return {*tree_, index_ + 1 < past() ? index_ + 1 : 0}; }
  [[nodiscard]] Node next() const { return {*tree_, past() < parent().past() ? past() : 0}; }
  [[nodiscard]] Node previous() const;
  [[nodiscard]] Node last() const;
  [[nodiscard]] Node child(size_t position) const;
  Node operator[](Field role) const;
  [[nodiscard]] Range children() const;
  // This node and all below it, in source order.
  [[nodiscard]] Range walk() const;
  [[nodiscard]] bool contains(Node other) const { return index_ <= other.index_ && other.index_ < past(); }
  // The nearest proper ancestor of one of these kinds.
  template <class... Kinds>
  [[nodiscard]] Node enclosing(Kinds... kinds) const {
    Node node = parent();
    while (node && !node.is(kinds...)) node = node.parent();
    return node;
  }

 private:
  [[nodiscard]] const NodeData& data() const;
  [[nodiscard]] Node child_holding(uint32_t descendant) const;

  const Tree* tree_;
  uint32_t index_;
};

struct Node::Range {
  struct Iterator {
    using value_type = Node;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::input_iterator_tag;
    using pointer = void;
    using reference = Node;

    Node operator*() const { return node; }
    Iterator& operator++() {
      node.index_ = deep ? node.index_ + 1 : node.past();
      return *this;
    }
    bool operator==(const Iterator& other) const { return node == other.node; }

    Node node;
    bool deep;
  };
  [[nodiscard]] Iterator begin() const { return from; }
  [[nodiscard]] Iterator end() const { return to; }
  template <class Test>
  [[nodiscard]] Node find(const Test& test) const {
    for (const Node node : *this) {
      if (test(node)) return node;
    }
    return from.node.missing();
  }

  Iterator from, to;
};

struct SyntaxError {
  uint32_t offset = 0;
  std::string cause;
};

class Tree {
 public:
  static constexpr size_t kDeepest = 2000;

  // `source` is the file's bytes, in whatever encoding it declares.
  explicit Tree(std::string source);
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;

  // If set, the nodes mean nothing.
  [[nodiscard]] const std::optional<SyntaxError>& error() const { return error_; }
  [[nodiscard]] std::string_view source() const { return source_; }
  [[nodiscard]] Node root() const { return {*this, 1}; }
  [[nodiscard]] size_t size() const { return nodes_.size(); }

 private:
  friend class Node;
  std::string source_;
  std::vector<NodeData> nodes_;  // the first stands for every missing node
  std::optional<SyntaxError> error_;
};

inline const NodeData& Node::data() const { return tree_->nodes_[index_]; }
inline std::string_view Node::text() const { return {tree_->source_.data() + begin(), end() - begin()}; }
inline Node::Range Node::children() const {
  return {{{*tree_, index_ == 0 ? 0 : index_ + 1}, false}, {{*tree_, past()}, false}};
}
inline Node::Range Node::walk() const { return {{*this, true}, {{*tree_, past()}, true}}; }
inline Node Node::operator[](Field role) const {
  return children().find([&](Node node) { return node.field() == role; });
}

}  // namespace offramp
