#include <tree_sitter/api.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "project/outline.h"
#include "source/lines.h"
#include "util/text.h"

extern "C" const TSLanguage* tree_sitter_bash();

namespace offramp {
namespace {

std::vector<TSNode> shell_children(TSNode node) {
  std::vector<TSNode> children;
  TSTreeCursor cursor = ts_tree_cursor_new(node);
  for (bool more = ts_tree_cursor_goto_first_child(&cursor); more; more = ts_tree_cursor_goto_next_sibling(&cursor)) {
    children.push_back(ts_tree_cursor_current_node(&cursor));
  }
  ts_tree_cursor_delete(&cursor);
  return children;
}

// `A` for `$A` and `${A}`.
std::string_view expanded_name(std::string_view word) {
  if (word.starts_with("${") && word.ends_with('}')) return word.substr(2, word.size() - 3);
  return word.substr(word.starts_with('$') ? 1 : word.size());
}

class ShellReader {
 public:
  explicit ShellReader(Outline& outline) : outline_(outline), first_setting_(outline.settings.size()) {}

  void read_script(std::string_view script) {
    read(script, {});
    follow_variables();
  }

 private:
  struct Position {
    std::string_view text;  // what was parsed: the script, or a string inside it
    int depth = 0;
    bool quoted = false;
    bool tested = false;
    bool captured = false;
    bool logged = false;
    bool exported = false;

    [[nodiscard]] std::string_view of(TSNode node) const {
      return text.substr(ts_node_start_byte(node), ts_node_end_byte(node) - ts_node_start_byte(node));
    }
  };

  struct Assignment {
    std::string_view name;
    std::string_view value;
  };

  void read(std::string_view text, Position position) {
    const std::unique_ptr<TSParser, decltype(&ts_parser_delete)> parser(ts_parser_new(), ts_parser_delete);
    ts_parser_set_language(parser.get(), tree_sitter_bash());
    const std::unique_ptr<TSTree, decltype(&ts_tree_delete)> tree(
        ts_parser_parse_string(parser.get(), nullptr, text.data(), text.size()), ts_tree_delete);
    const TSNode root = ts_tree_root_node(tree.get());
    if (ts_node_has_error(root)) {
      if (position.quoted) return outline_.unread.push_back({text, "A command in quotes"});
      outline_.editable = false;
    }
    position.text = text;
    visit(root, position);
  }

  void visit(TSNode node, Position position) {
    constexpr int kDeepest = 200;
    const std::string_view type = ts_node_type(node);
    const std::string_view text = position.of(node);
    if (++position.depth > kDeepest) return outline_.unread.push_back({text, "Deeply nested shell code"});
    const std::vector<TSNode> children = shell_children(node);
    if (type == "ERROR") {
      outline_.unread.push_back({text, "Shell code that does not parse"});
    } else if (type == "comment" && (text.starts_with("#SBATCH") || text.starts_with("#PBS"))) {
      outline_command({words_in(text)}, outline_);
    } else if (type == "variable_name" && seen_.insert(text.data()).second) {
      outline_.variables.push_back({.name = text});
      if (!position.logged && !position.exported) ++reads_[text];
    } else if (type == "variable_assignment" && children.size() >= 2) {
      visit_assignment(node, children, position);
    } else if (type == "command") {
      visit_command(children, position);
    } else if (type == "array") {
      outline_command({command_words(children, position)}, outline_);
    } else if (type == "redirected_statement") {
      visit_heredoc(node, children, position);
    }
    position.exported = type == "command" || (type == "declaration_command" && text.starts_with("export"));
    position.logged = position.logged || (type == "command" && text.starts_with("echo "));
    if (one_of(type, {"command_substitution", "process_substitution", "pipeline"})) position.captured = true;
    bool in_condition = false;
    for (size_t i = 0; i < children.size(); ++i) {
      const std::string_view child_type = ts_node_type(children[i]);
      in_condition =
          one_of(child_type, {"if", "elif", "while"}) || (in_condition && !one_of(child_type, {"then", "do_group"}));
      Position inner = position;
      inner.tested = position.tested || in_condition ||
                     (i + 1 < children.size() && std::string_view(ts_node_type(children[i + 1])) == "||");
      if (ts_node_is_named(children[i])) visit(children[i], inner);
    }
  }

  void visit_assignment(TSNode node, const std::vector<TSNode>& children, const Position& position) {
    const std::string_view name = position.of(children[0]);
    const std::string_view rest = position.of(node).substr(name.size());
    const std::string_view value = rest.substr(rest.find('=') + 1);
    if (!seen_.insert(name.data()).second) return;
    Outline::Variable variable = assigned_variable(name, value);
    if (rest.starts_with('+')) variable.literal.reset();
    if (position.exported && !value.contains("(") && !value.contains("`")) variable.repeatable = rest;
    outline_.variables.push_back(variable);
    assignments_.push_back({name, value_or_default(value)});
    if (unquoted(value) != value && value.contains("--")) read_quoted(unquoted(value), position);
  }

  static std::vector<std::string_view> command_words(const std::vector<TSNode>& children, const Position& position) {
    std::vector<std::string_view> words;
    for (const TSNode child : children) {
      if (ts_node_is_named(child) &&
          !one_of(ts_node_type(child), {"variable_assignment", "file_redirect", "comment"})) {
        words.push_back(unquoted(position.of(child)));
      }
    }
    return words;
  }

  void visit_command(const std::vector<TSNode>& children, const Position& position) {
    std::vector<std::string_view> words = command_words(children, position);
    for (size_t i = 1; i < words.size(); ++i) {
      const std::string_view program = i > 1 ? split(words[i - 2], '/').back() : "";
      const bool inline_code = one_of(words[i - 1], {"-c", "-lc"});
      if (inline_code && program.starts_with("python")) {
        outline_.unread.push_back({words[i], "Python inside a script"});
      } else if (words[i].starts_with("--wrap=")) {
        read_quoted(unquoted(words[i].substr(words[i].find('=') + 1)), position);
      } else if ((inline_code && program.ends_with("sh")) || one_of(words[i - 1], {"--wrap", "eval"}) ||
                 (words.front() == "ssh" && words[i].contains(" "))) {
        read_quoted(words[i], position);
        words[i] = words[i].substr(0, 0);
      }
    }
    outline_command({std::move(words), position.tested, position.captured}, outline_);
  }

  void visit_heredoc(TSNode node, const std::vector<TSNode>& children, const Position& position) {
    const std::string_view opening = split(position.of(node), '\n').front();
    const bool only_printed =
        opening.starts_with("cat") && !opening.contains("|") && (!opening.contains(">") || opening.contains(">&2"));
    for (const TSNode redirect : children) {
      if (only_printed || std::string_view(ts_node_type(redirect)) != "heredoc_redirect") continue;
      outline_.unread.push_back(
          {position.of(redirect).substr(position.of(redirect).find('\n') + 1), "A here-document"});
    }
  }

  void read_quoted(std::string_view text, const Position& outer) {
    if (!outer.quoted) read(text, {.depth = outer.depth, .quoted = true, .tested = outer.tested, .captured = true});
  }

  // `D=cuda; python train.py --device $D` sets `device`. That is proven if the script has no other use for D.
  void follow_variables() {
    std::map<std::string_view, std::vector<Outline::Setting>> uses;
    for (size_t i = first_setting_; i < outline_.settings.size(); ++i) {
      const Outline::Setting& setting = outline_.settings[i];
      if (setting.value.starts_with('$')) uses[expanded_name(setting.value)].push_back(setting);
    }
    std::map<std::string_view, Outline::Setting> meanings;
    for (const auto& [name, settings] : uses) {
      Outline::Setting& meaning = meanings[name] = settings.front();
      const auto agrees = [&](const Outline::Setting& use) { return use.proven && use.key == meaning.key; };
      meaning.proven = settings.size() >= reads_[name] && std::ranges::all_of(settings, agrees);
    }
    for (const auto& [name, value] : assignments_) {
      const auto known = meanings.find(name);
      // With no use in the script, it is for the environment, and nothing shows what reads it there.
      Outline::Setting setting =
          known != meanings.end() ? known->second
                                  : Outline::Setting{setting_key(name), {}, Outline::Setting::Origin::Variable, false};
      setting.value = value;
      outline_.settings.push_back(std::move(setting));
    }
  }

  Outline& outline_;
  size_t first_setting_;
  std::set<const char*> seen_;  // names: a string that holds a command is read twice
  std::map<std::string_view, size_t> reads_;
  std::vector<Assignment> assignments_;
};

}  // namespace

void outline_shell(std::string_view text, Outline& outline) { ShellReader(outline).read_script(without_bom(text)); }

}  // namespace offramp
