#include "rules/engine/fix.h"

#include <algorithm>
#include <format>

#include "rules/engine/imports.h"
#include "rules/engine/layout.h"
#include "rules/engine/watch.h"
#include "util/text.h"

namespace offramp {
namespace {

// Inserted lines go outside every bracket that is inserted at the same offset.
constexpr int kLineOrder = 1 << 30;
constexpr size_t kLongestPreview = 100;

bool in_torchscript(Context& context, Node node) {
  for (Node holder = node.enclosing(Kind::Decorated); holder; holder = holder.enclosing(Kind::Decorated)) {
    for (const Node decorator : holder.children()) {
      if (decorator.is(Kind::Decorator) && context.api(decorator.first()).starts_with("torch.jit.script")) return true;
    }
  }
  return false;
}

// Nothing if no line may be added or removed at `node`.
std::optional<std::string_view> indent_for_lines(Context& context, Node node) {
  return context.writes_for(Destination::File) ? own_indent(node) : std::nullopt;
}

char usual_quote(Context& context) {
  const bool single = context.once([&] {
    int balance = 0;
    for (const Node node : context.root().walk()) {
      if (node.is(Kind::String) && !is_docstring(node.parent())) balance += node.text().ends_with('\'') ? 1 : -1;
    }
    return balance > 0;
  });
  return single ? '\'' : '"';
}

}  // namespace

Edit lines_after(Context& context, Node statement, std::string_view text, int order) {
  const Lines& lines = context.recorder().lines();
  // A compound statement's end may lie past trailing comments; its last simple statement's does not.
  const Node last = statement_of(Node(statement.tree(), statement.past() - 1));
  const int line = lines.line(last.end());
  const uint32_t line_end = lines.start(line) + lines.text(line).size();
  const auto indent = indent_for_lines(context, statement);
  const bool shares_line = statement.next() && statement.next().begin() < line_end;
  if (!indent || shares_line) return {last.end(), last.end(), "; " + replace_all(text, "\n", "; "), kLineOrder + order};
  const std::string separator = std::format("{}{}", lines.newline(), *indent);
  return {line_end, line_end, separator + replace_all(text, "\n", separator), kLineOrder + order};
}

Edit lines_before(Context& context, Node statement, std::string_view text, int order) {
  const Lines& lines = context.recorder().lines();
  const auto indent = indent_for_lines(context, statement);
  const std::string separator = indent ? std::format("{}{}", lines.newline(), *indent) : "; ";
  return {statement.begin(), statement.begin(), replace_all(text, "\n", separator) + separator, order - kLineOrder};
}

void Fix::replace(Node node, std::string text) {
  replace(node.begin(), node.end(), std::move(text));
  replaced_.push_back(node);
}

void Fix::replace(uint32_t begin, uint32_t end, std::string text) {
  if (!context_.writes_for(Destination::File)) {
    const std::string_view old = at_.tree().source().substr(begin, end - begin);
    for (auto lost = std::ranges::count(old, '\n'); lost > 0; --lost) text += " \\\n";
  }
  edits_.push_back({begin, end, std::move(text)});
}

// What is put around a larger node goes outside what is put around a smaller one.
int Fix::order_around(Node node) {
  constexpr int kMostPerNode = 16;
  return static_cast<int>(node.past() - node.index()) * kMostPerNode + ++context_.needs().insertions[node.index()];
}

void Fix::wrap(Node node, std::string before, std::string after) {
  const int order = order_around(node);
  // `return(x)` and `else"cuda"` need a space once a name follows the keyword.
  const char previous = node.begin() == 0 ? ' ' : node.tree().source()[node.begin() - 1];
  if (!before.empty() && previous >= 'a' && previous <= 'z') before.insert(0, " ");
  if (!before.empty()) edits_.push_back({node.begin(), node.begin(), std::move(before), -order});
  if (!after.empty()) edits_.push_back({node.end(), node.end(), std::move(after), order});
}

void Fix::pass_through(Node node, std::string_view function) { wrap(node, std::format("{}(", function), ")"); }

void Fix::call_as_function(Node call, std::string_view function) {
  const Node object = receiver(call);
  const Node list = call[Field::Arguments];
  wrap(callee(call), std::format("{}(", function), "");
  replace(object.end(), list.begin() + 1, list.first() ? ", " : "");
}

void Fix::prepend_argument(Node call, std::string_view text) {
  const Node list = call[Field::Arguments];
  const Node first = list.first();
  const uint32_t at = first ? first.begin() : list.begin() + 1;
  edits_.push_back({at, at, std::format("{}{}", text, first ? ", " : ""), -order_around(call)});
}

void Fix::append_argument(Node call, std::string_view text) {
  const Node list = call[Field::Arguments];
  const Node last = list.last();
  if (!last) return prepend_argument(call, text);
  const auto indent = indent_for_lines(context_, last);
  const std::string gap = indent ? std::format("{}{}", context_.recorder().lines().newline(), *indent) : " ";
  edits_.push_back({last.end(), last.end(), std::format(",{}{}", gap, text), order_around(call)});
}

void Fix::remove_items(const std::vector<Node>& items) {
  const auto goes = [&](Node node) { return std::ranges::contains(items, node); };
  for (const Node item : items) {
    Node kept_after = item.next();
    while (goes(kept_after)) kept_after = kept_after.next();
    const Node before = item.previous();
    if (kept_after) {
      replace(item.begin(), item.next().begin(), "");
    } else if (before) {
      replace(before.end(), item.end(), "");
    } else {
      // Nothing stays in the brackets, so neither may a trailing comma.
      replace(item.begin(), item.end(), "");
      replace(item.parent().last().end(), item.parent().end() - 1, "");
    }
    replaced_.push_back(item);
  }
}

void Fix::insert_before(Node statement, std::string_view text) {
  edits_.push_back(lines_before(context_, statement, text, order_around(statement)));
}

void Fix::insert_after(Node statement, std::string_view text) {
  edits_.push_back(lines_after(context_, statement, text, order_around(statement)));
}

void Fix::insert_first(Node statement, std::string_view text) {
  edits_.push_back(statement ? lines_after(context_, statement, text, -1)
                             : lines_before(context_, first_statement(context_.root()), text, -1));
}

void Fix::remove_statement(Node statement) {
  const Lines& lines = context_.recorder().lines();
  const auto& removed = context_.needs().removed_statements;
  const bool others_stay = statement.parent().is(Kind::Module) || statement.parent().children().find([&](Node other) {
    return other != statement && !std::ranges::contains(removed, other);
  });
  const int last_line = lines.line(statement.end());
  const std::string_view rest = lines.text(last_line).substr(statement.end() - lines.start(last_line));
  if (others_stay && indent_for_lines(context_, statement) && trim(rest).empty() && !context_.is_notebook()) {
    replace(lines.start(lines.line(statement.begin())), lines.past(last_line), "");
    replaced_.push_back(statement);
  } else if (others_stay && indent_for_lines(context_, statement) && trim(rest).starts_with('#')) {
    replace(statement.begin(), statement.end() + rest.find('#'), "");
    replaced_.push_back(statement);
  } else {
    replace(statement, "pass");
  }
  needs_.removed_statements.push_back(statement);
}

std::string Fix::spell(std::string_view dotted) { return spell_name(context_, at_, dotted, needs_); }

std::string Fix::module(std::string_view dotted) { return spell_module(context_, at_, dotted, needs_); }

std::string Fix::support_source(std::string_view name, std::string selection) {
  needs_.support[stack_][std::string(name)] = std::move(selection);
  return support_place(context_, stack_).module;
}

std::string Fix::support(std::string_view name, std::string selection) {
  // TorchScript reads a module's constants, but would have to compile its functions.
  calls_support_ = calls_support_ || std::ranges::any_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  return std::format("{}.{}", module(support_source(name, std::move(selection))), name);
}

std::string Fix::quoted(std::string_view text) const {
  char quote = usual_quote(context_);
  if (const Node around = at_.enclosing(Kind::String)) quote = around.text().ends_with('"') ? '\'' : '"';
  return std::format("{0}{1}{0}", quote, text);
}

std::string Fix::device() {
  return context_.targets(Vendor::Portable) ? support("DEVICE") : quoted(context_.target().device());
}

std::string Fix::device_type() {
  return context_.targets(Vendor::Portable) ? support("ACCELERATOR") : quoted(context_.target().device());
}

std::string Fix::remedy() const {
  if (edits_.empty()) return "`offramp port` adds the import.";
  if (!needs_.removed_statements.empty()) return "`offramp port` removes it.";
  uint32_t begin = UINT32_MAX;
  uint32_t end = 0;
  if (!at_.is(Kind::Module, Kind::Function, Kind::For)) std::tie(begin, end) = std::pair(at_.begin(), at_.end());
  for (const Edit& edit : edits_)
    std::tie(begin, end) = std::pair(std::min(begin, edit.begin), std::max(end, edit.end));
  const bool adds_lines = std::abs(edits_.front().order) > kLineOrder / 2;
  std::string result;
  if (!adds_lines && end - begin < kLongestPreview) {
    std::vector<Edit> shifted = edits_;
    for (Edit& edit : shifted) std::tie(edit.begin, edit.end) = std::pair(edit.begin - begin, edit.end - begin);
    result = apply_edits(at_.tree().source().substr(begin, end - begin), shifted);
  }
  if (result.empty() || result.contains("\n")) {
    result = std::ranges::max_element(edits_, [](const Edit& a, const Edit& b) {
               return a.text.size() < b.text.size();
             })->text;
  }
  std::vector<std::string_view> parts = split(trim(result), '\n');
  for (std::string_view& part : parts) part = trim(part);
  return std::format("`offramp port` writes `{}`.", join(parts, "; "));
}

void Fix::commit(const Rule& rule, std::string message) {
  if (context_.recorder().ignores(rule, at_.begin())) return;
  if (calls_support_ && context_.writes_for(Destination::TorchScript)) return;
  if (calls_support_ && context_.writes_for(Destination::File) && in_torchscript(context_, at_)) {
    return context_.report(rule, Level::Manual, at_, std::move(message),
                           "TorchScript cannot call the port's support module. Work this out before the scripted "
                           "function is called, and pass it in as an argument.");
  }
  context_.recorder().rewrite(rule, at_.begin(), std::move(message), remedy(), edits_);
  watch_last_finding(context_, at_);
  for (const Node node : replaced_) context_.exempt(node);
  Needs& all = context_.needs();
  if (needs_vendor_) all.vendor_users.push_back(at_);
  for (const Needs::Import& wanted : needs_.imports) all.imports.push_back({wanted.statement, wanted.user, stack_});
  all.removed_statements.insert(all.removed_statements.end(), needs_.removed_statements.begin(),
                                needs_.removed_statements.end());
  for (auto& [stack, names] : needs_.support) all.support[stack].merge(names);
}

}  // namespace offramp
