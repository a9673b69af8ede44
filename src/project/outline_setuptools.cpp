// The requirements that setup.cfg and setup.py spell out.
#include <map>

#include "project/outline.h"
#include "source/lines.h"
#include "source/shapes.h"
#include "util/text.h"

namespace offramp {
namespace {

class SetupScript {
 public:
  SetupScript(std::string_view text, const Tree& tree, Outline& outline) : text_(text), outline_(outline) {
    for (const Node node : tree.root().walk()) {
      if (node.is(Kind::Assignment, Kind::AugmentedAssignment)) assignments_[node[Field::Left].text()].push_back(node);
    }
  }

  // Only a list that is sure to be installed is edited.
  void read(Node value, const std::string& list, bool optional) {
    value = unwrap(value);
    if (value.is(Kind::List, Kind::Tuple)) {
      for (const Node item : value.children()) read_item(item, list, optional);
    } else if (value.is(Kind::Binary)) {
      for (const Node part : value.children()) read(part, list, optional);
    } else if (value.is(Kind::Conditional)) {
      for (const Node branch : {value.first(), value.last()}) read(branch, list, true);
    } else if (value.is(Kind::Dict)) {
      for (const Node pair : value.children()) read(pair[Field::Value], std::string(pair[Field::Key].text()), optional);
    } else if (value.is(Kind::Identifier)) {
      const auto assigned = assignments_.extract(value.text());
      if (!assigned) return;
      for (const Node assignment : assigned.mapped()) {
        const bool always = statement_of(assignment).parent().is(Kind::Module);
        read(assignment[Field::Right], list, optional || !always);
      }
    }
  }

 private:
  void read_item(Node item, const std::string& list, bool optional) {
    using enum Outline::Requirement::Syntax;
    const std::optional<std::string_view> body = plain_string(item);
    if (!body) return;
    outline_requirement(text_.substr(body->data() - item.tree().source().data(), body->size()),
                        {.syntax = optional ? Other : ListedString, .list = list, .optional = optional}, outline_);
  }

  std::string_view text_;
  Outline& outline_;
  std::map<std::string_view, std::vector<Node>> assignments_;  // those not yet read
};

}  // namespace

void outline_setup_py(std::string_view text, Outline& outline) {
  const Tree tree{std::string(text)};
  if (tree.error()) return;
  SetupScript script(text, tree, outline);
  for (const std::string_view keyword : {"install_requires", "extras_require"}) {
    for (const Node node : tree.root().walk()) {
      if (node.is(Kind::Keyword) && node[Field::Name].text() == keyword) {
        script.read(node[Field::Value], std::string(keyword), keyword == "extras_require");
      }
    }
  }
}

void outline_setup_cfg(std::string_view text, Outline& outline) {
  using enum Outline::Requirement::Syntax;
  std::string section, key;
  for (std::string_view line : split(without_bom(text), '\n')) {
    const bool indented = line.starts_with(' ') || line.starts_with('\t');
    line = trim(line.substr(0, line.find(" #")));
    if (line.empty() || line.find_first_of("#;") == 0) continue;
    if (!indented) {
      const size_t sign = std::min(line.find_first_of("=:"), line.size() - 1);
      if (line.starts_with('[')) section = lower(line);
      key = setting_key(trim(line.substr(0, sign)));
      line.remove_prefix(sign + 1);
    }
    const bool optional = section == "[options.extras_require]";
    if (optional || (section == "[options]" && key == "install_requires")) {
      outline_requirement(line, {.syntax = indented ? Line : Other, .list = key, .optional = optional}, outline);
    }
  }
}

}  // namespace offramp
