// Uses of the names in the cuda-api tables. cuda_imports.cpp has their imports.

#include <algorithm>
#include <format>

#include "rules/engine/optional_imports.h"
#include "rules/torch/verdict.h"
#include "util/text.h"

namespace offramp {
namespace {

// The name or `self.name` through which a chain reaches its API.
Node alias_of(Context& context, Node node) {
  while (node.is(Kind::Attribute) && !context.scopes().class_of_self(node.first())) node = unwrap(node.first());
  return node;
}

const Binding* binding_of(Context& context, Node alias) {
  const auto bindings = alias.is(Kind::Identifier) ? context.scopes().reaching(alias) : std::vector<const Binding*>();
  for (const Binding* binding : bindings) {
    if (!binding->value.is(Kind::None)) return binding;
  }
  return nullptr;
}

// What an alias will mean once its own import or assignment is ported. Empty if it will be gone or unusable.
std::string ported_meaning(Context& context, Node alias) {
  const std::string_view meaning = context.api(alias);
  const auto verdict = judge_api(context, context.target(), meaning, alias.missing());
  if (!verdict) return std::string(context.names().resolve(alias));
  // A star import of torch's stays as it is, whereas a module of the project's passes on what it has ported.
  const auto& stars = context.scopes().star_imports();
  const bool starred = alias.is(Kind::Identifier) && binding_of(context, alias) == nullptr &&
                       std::ranges::any_of(stars, [](const std::string& module) { return is_under(module, "torch"); });
  if (verdict->action == Verdict::Action::Rename) return starred ? "" : verdict->to;
  return is_under(meaning, "torch") ? std::string(context.names().resolve(alias)) : "";
}

// Changes as little of the chain as will do. Returns false if its alias alone takes care of it.
bool respell(Context& context, Fix& fix, Node node, const Verdict& verdict) {
  const std::string_view to =
      std::string_view(verdict.to)
          .substr(0, verdict.to.rfind(')') + 1 == verdict.to.size() ? verdict.to.find('(') : verdict.to.size());
  if (to.contains("()")) {
    fix.replace(node.last(), std::string(leaf_of(to)));
    return true;
  }
  const Node alias = alias_of(context, node);
  const std::string meaning = ported_meaning(context, alias);
  if (meaning.empty() || !is_under(to, meaning)) {
    fix.replace(node, spell_target(fix, verdict));
    return true;
  }
  const std::string_view rest = to.substr(meaning.size());
  const uint32_t from = with_parentheses(alias).end();
  if (node == alias || node.tree().source().substr(from, node.end() - from) == rest) return false;
  fix.replace(from, node.end(), std::string(rest));
  return true;
}

std::string fill(Context& context, Fix& fix, std::string_view pattern, Node use) {
  std::string text(pattern);
  if (text.contains("{type}")) text = replace_all(text, "{type}", fix.device_type());
  if (text.contains("{torch}")) text = replace_all(text, "{torch}", fix.spell("torch"));
  if (!text.contains("{backend}")) return text;
  const bool compared = use.parent().is(Kind::Comparison) || call_of(use);
  return replace_all(text, "{backend}",
                     context.targets(Vendor::Portable) ? fix.support(compared ? "ACCELERATOR_BACKEND" : "BACKEND")
                                                       : fix.quoted(context.target().backend()));
}

void add_arguments(Context& context, Fix& fix, Node use, std::string_view call) {
  const Node site = call_of(use);
  const std::string_view list = call.substr(call.find('(') + 1, call.size() - call.find('(') - 2);
  if (!site[Field::Arguments].first()) return fix.prepend_argument(site, fill(context, fix, list, use));
  for (const std::string_view given : split(list, ',')) {
    const std::string text = fill(context, fix, trim(given), use);
    given.contains("=") ? fix.append_argument(site, text) : fix.prepend_argument(site, text);
  }
}

void rewrite_use(Context& context, const JudgedUse& use) {
  const auto& [node, api, verdict] = use;
  Fix fix(context, node);
  if (verdict.action == Verdict::Action::Drop) {
    fix.remove_statement(statement_of(node));
    fix.stand_alone();
  } else if (verdict.action == Verdict::Action::Value) {
    fix.replace(node, fill(context, fix, verdict.to, node));
  } else if (verdict.action == Verdict::Action::Call) {
    if (!verdict.to.starts_with(std::format("{}(", api))) respell(context, fix, node, verdict);
    add_arguments(context, fix, node, verdict.to);
  } else if (!respell(context, fix, node, verdict)) {
    return;
  }
  const bool implied = verdict.action == Verdict::Action::Call && !lower(api).contains("cuda") && !api.contains("nccl");
  fix.commit(rule_for_api(api), replace_all(api, "()", "(...)") +
                                    (implied ? " means CUDA unless it is told otherwise" : " belongs to CUDA"));
}

// `torch` may be a parameter, or be bound in several ways.
void report_unresolved(Context& context, Node chain) {
  const Node root = root_of(chain);
  if (root.text() != "torch" || last_name(root.parent()) != "cuda" || !context.api(root).empty()) return;
  context.report(kCudaApiRule, Level::Review, chain,
                 "this looks like torch.cuda, but `torch` here is not known to be the module",
                 "If it is, import torch in this file and port again.");
}

void check_chain(Context& context, Node chain) {
  if (with_parentheses(chain).field() == Field::Object || (chain.is(Kind::Identifier) && context.api(chain).empty()))
    return;
  const auto use = judge_chain(context, chain);
  if (!use) return report_unresolved(context, chain);
  const auto& [node, api, verdict] = *use;
  const Node alias = alias_of(context, node);
  const Binding* binding = binding_of(context, alias);
  const bool imported = binding != nullptr && binding->how == Binding::Imported;
  const bool of_torch = is_under(api, "torch");
  if (!of_torch && imported && is_optional_import(binding->value.parent())) return;
  if ((node == alias && is_store(node)) || callee_name(call_taking(node)) == "wraps") return;
  if (verdict.action != Verdict::Action::Leave) rewrite_use(context, *use);

  // Where the name was bound, the finding stands already; only the arguments can add one.
  const auto at_binding = node == alias ? judge_api(context, context.target(), api, node.missing()) : std::nullopt;
  const bool told = at_binding && at_binding->message == verdict.message &&
                    !(imported && of_torch && verdict.action == Verdict::Action::Leave);
  if (verdict.level && !told) context.report(rule_for_api(api), *verdict.level, node, verdict.message, verdict.remedy);
  const bool handed_on = node == chain && node != alias && !node.parent().is(Kind::Assignment);
  if (api == "torch.cuda" && handed_on && callee_name(call_taking(node)) != "hasattr") {
    context.report(kCudaApiRule, Level::Review, node,
                   "torch.cuda is used as a value, so the names taken from it cannot be checked",
                   "Check that the target's module has each of them, with `offramp explain torch.cuda.NAME`.");
  }
}

const Check kCudaApiCheck({Kind::Attribute, Kind::Identifier}, check_chain);

}  // namespace
}  // namespace offramp
