#include "source/syntax.h"

#include "source/parser.h"
#include "source/validate.h"

namespace offramp {

Node Node::child_holding(uint32_t descendant) const {
  if (descendant <= index_ || index_ == 0) return missing();
  Node node(*tree_, descendant);
  while (node.parent() != *this) node = node.parent();
  return node;
}

Node Node::previous() const { return parent().child_holding(index_ - 1); }

Node Node::last() const { return child_holding(past() - 1); }

Node Node::child(size_t position) const {
  Node node = first();
  for (; position > 0; --position) node = node.next();
  return node;
}

Tree::Tree(std::string source) : source_(std::move(source)) {
  error_ = parse_python(source_, nodes_);
  if (!error_) error_ = find_accepted_error(root());
}

}  // namespace offramp
