#include "targets/environment.h"

#include <format>

#include "rules/engine/fix.h"
#include "util/text.h"

namespace offramp {
namespace {

struct VariableUse {
  Node value;      // missing if it is read
  Node statement;  // if it is set by a statement of its own, as `environment[name] = value`
  bool certain = false;
};

bool is_environment(Context& context, Node node) {
  return context.api(node).starts_with("os.environ") || has_word(last_name(node), "env");
}

// What is done with a string that may be a variable's name.
VariableUse use_of_variable(Context& context, Node name) {
  const Node parent = name.parent();
  VariableUse use{name.missing(), name.missing()};
  if (parent.is(Kind::Subscript) && is_environment(context, parent.first())) {
    const bool set = parent.field() == Field::Left && parent.parent().is(Kind::Assignment);
    return {set ? parent.parent().last() : use.value, set ? parent.parent().parent() : use.statement, true};
  }
  if (parent.is(Kind::Comparison)) use.certain = is_environment(context, parent.last());
  const Node holder = name.field() == Field::Key ? parent.parent() : name;
  const Node call = call_taking(holder);
  if (call && argument(call, 0) == holder) {
    use.certain = one_of(context.called(call), {"os.getenv", "os.putenv", "os.unsetenv"}) ||
                  is_environment(context, receiver(call));
    if (one_of(callee_name(call), {"setdefault", "putenv"})) use.value = argument(call, 1);
  }
  if (holder != name) {
    use.value = parent.last();
    use.certain = use.certain || keyword_of(holder) == "env" ||
                  (holder.parent().is(Kind::Assignment) && is_environment(context, holder.parent().first()));
  }
  return use;
}

void judge_use(Context& context, Node name, std::string_view spelling, const VariableUse& use) {
  const VariableVerdict verdict =
      judge_variable(spelling, use.value ? plain_string(use.value) : std::nullopt, context.target());
  if (verdict.action == VariableVerdict::Action::Keep || (verdict.guessed && !use.certain)) return;
  if (!use.certain) {
    return context.report(kEnvironmentRule, Level::Review, name,
                          std::format("{} is named here, but not plainly as an environment variable", spelling),
                          verdict.remedy);
  }
  const auto is_used = [&](std::string_view variable) {
    return context.mentions(variable) && context.root().walk().find([&](Node node) {
      return node.is(Kind::Identifier) ? node.text() == variable : plain_string(node) == variable;
    });
  };
  const bool settled = !verdict.companions.empty() && is_used(verdict.companions.front());
  if (settled || (verdict.action == VariableVerdict::Action::Rename && is_used(verdict.name))) {
    return context.report(kEnvironmentRule, Level::Advice, name,
                          std::format("{} is kept, because this file also handles the target's variable", spelling),
                          "Nothing to do.");
  }
  Fix fix(context, name);
  fix.stand_alone();
  if (verdict.action == VariableVerdict::Action::Rename) {
    const uint32_t at = spelling.data() - name.tree().source().data();
    fix.replace(at, at + spelling.size(), verdict.name);
  } else if (use.statement && !verdict.companions.empty() &&
             verdict.companions.size() == context.target().members.size()) {
    std::string targets;
    for (const std::string& companion : verdict.companions)
      targets += std::format("{}[{}] = ", name.parent().first().text(), fix.quoted(companion));
    fix.wrap(use.value, targets, "");
  } else {
    return context.report(kEnvironmentRule, verdict.level, name, verdict.message, verdict.remedy);
  }
  fix.commit(kEnvironmentRule, verdict.message);
}

bool looks_like_variable(std::string_view text) {
  return text.contains("_") &&
         text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string_view::npos;
}

void check_variable_name(Context& context, Node string) {
  const auto name = plain_string(string);
  if (name && looks_like_variable(*name)) judge_use(context, string, *name, use_of_variable(context, string));
}

// os.environ.update(NAME=value) and dict(os.environ, NAME=value).
void check_variable_keyword(Context& context, Node keyword) {
  const Node call = keyword.parent().parent();
  if (!looks_like_variable(keyword.first().text())) return;
  const bool certain = is_environment(context, receiver(call)) || is_environment(context, argument(call, 0));
  judge_use(context, keyword.first(), keyword.first().text(), {keyword.last(), keyword.missing(), certain});
}

const Check kVariableNameCheck({Kind::String}, check_variable_name, {Destination::File});
const Check kVariableKeywordCheck({Kind::Keyword}, check_variable_keyword, {Destination::File});

}  // namespace
}  // namespace offramp
