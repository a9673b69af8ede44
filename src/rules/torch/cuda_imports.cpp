// Imports of the names in the cuda-api tables. Each keeps its local name and gets a new meaning, so that its uses,
// and other modules that take it from here, go on working.

#include <algorithm>
#include <format>

#include "rules/engine/optional_imports.h"
#include "rules/torch/verdict.h"
#include "util/text.h"

namespace offramp {
namespace {

struct PortedItem {
  Node item;
  std::string module;  // to import it from; empty if it takes an assignment
  std::string text;    // the item after `import`, or the assignment
};

// The verdict on the imported name, or on the nearest package around it that has one.
std::optional<JudgedUse> judge_import(Context& context, Node item, std::string_view loaded) {
  for (std::string_view api = loaded; !api.empty(); api = owner_of(api)) {
    auto verdict = judge_api(context, context.target(), api, item);
    if (verdict && (api == loaded || verdict->action == Verdict::Action::Leave))
      return JudgedUse{item, api, std::move(*verdict)};
  }
  return std::nullopt;
}

// Whether every use of an imported library is written out afresh, which leaves the import with nothing to do.
bool all_uses_rewritten(Context& context, Node bound) {
  const std::vector<Node> uses = context.scopes().references(bound);
  return !uses.empty() && !context.path().ends_with("__init__.py") && std::ranges::all_of(uses, [&](Node use) {
    while (use.field() == Field::Object) use = use.parent();
    const auto judged = judge_chain(context, use);
    return judged && judged->verdict.action == Verdict::Action::Rename && judged->node.is(Kind::Attribute);
  });
}

PortedItem port_item(Context& context, Fix& fix, Node item, const Verdict& verdict) {
  const std::string_view local = imported_name(item).bound.text();
  const std::string device_module = std::format("torch.{}", context.target().device());
  const std::string_view owner = owner_of(verdict.to);
  const std::string_view leaf = leaf_of(verdict.to);
  // Other owners under these are classes or objects, which `from` cannot open.
  const bool closed = (is_under(owner, "<support>") && owner != "<support>") ||
                      (is_under(owner, device_module) &&
                       !one_of(owner.substr(device_module.size()), {"", ".amp", ".memory", ".random"}));
  if (closed) return {item, "", std::format("{} = {}", local, spell_target(fix, verdict))};
  std::string to = verdict.to;
  if (is_under(to, device_module)) to.replace(0, device_module.size(), (*context.target().facts)["module"]);
  return {item, owner == "<support>" ? fix.support_source(leaf, verdict.selection) : std::string(owner_of(to)),
          leaf == local ? std::string(leaf) : std::format("{} as {}", leaf, local)};
}

// Items that stay, or else those bound for the first new module, keep their place. The others get statements after it.
void rearrange(Fix& fix, Node statement, const std::vector<PortedItem>& ported, std::vector<Node> removed) {
  size_t staying = 0;
  for (const Node item : statement.children()) staying += item.field() == Field::Name ? 1 : 0;
  staying -= ported.size() + removed.size();
  const auto first = std::ranges::find_if(ported, [](const PortedItem& one) { return !one.module.empty(); });
  const bool moves = staying == 0 && first != ported.end() && statement.is(Kind::ImportFrom);
  std::map<std::string, std::vector<std::string>> by_module;
  for (const PortedItem& one : ported) {
    if (moves && one.module == first->module) {
      if (one.text != one.item.text()) fix.replace(one.item, one.text);
    } else {
      by_module[one.module].push_back(one.text);
      removed.push_back(one.item);
    }
  }
  std::vector<std::string> lines;
  for (const auto& [module, texts] : by_module) {
    if (module.empty()) lines.insert(lines.end(), texts.begin(), texts.end());
    if (!module.empty()) lines.push_back(std::format("from {} import {}", module, join(texts, ", ")));
  }
  if (moves) fix.replace(statement.first(), first->module);
  if (moves || staying > 0) {
    fix.remove_items(removed);
  } else if (lines.empty()) {
    fix.remove_statement(statement);
  } else {
    fix.replace(statement, lines.front());
    lines.erase(lines.begin());
  }
  if (!lines.empty()) fix.insert_after(statement, join(lines, "\n"));
}

bool torch_is_bound_before(Context& context, Node item) {
  const auto& bindings = context.scopes().bindings(context.scopes().scope_of(item), "torch");
  const Node first = bindings.front().value.parent();
  return bindings.front().value != item && first.parent().contains(item);
}

void report_if_ambiguous(Context& context, Node bound, std::string_view api) {
  if (!one_of(api, {"torch.cuda", "torch.cuda.amp"})) return;
  for (const Node use : context.scopes().references(bound)) {
    if (!context.api(use).empty()) continue;
    context.report(kCudaApiRule, Level::Review, use,
                   std::format("`{}` may be {} here, but is also bound to something else", use.text(), api),
                   "Give the two their own names and port again, so that this use can be checked.");
  }
}

void check_import(Context& context, Node statement) {
  Fix fix(context, statement);
  std::vector<PortedItem> ported;
  std::vector<Node> removed;
  std::vector<std::string_view> apis;
  for (const Node item : statement.children()) {
    if (item.field() != Field::Name && !item.is(Kind::Wildcard)) continue;
    const ImportedName name =
        item.is(Kind::Wildcard) ? ImportedName{"", dotted_text(statement.first()), "", item} : imported_name(item);
    const std::string_view loaded = context.usual_name(context.keep(name.loaded));
    const auto judged = judge_import(context, item, loaded);
    if (!judged || (!is_under(loaded, "torch") && context.is_own(loaded))) continue;
    const auto& [node, api, verdict] = *judged;
    const Rule& rule = rule_for_api(api);
    if (context.recorder().ignores(rule, item.begin())) continue;
    if (!is_under(api, "torch") && is_optional_import(statement)) {
      context.report(
          rule, Level::Advice, item,
          std::format("{} is not available on {}, so the code goes on without it", top_of(api),
                      context.target().title()),
          verdict.action == Verdict::Action::Leave ? verdict.remedy : "Check that the path without it is fast enough.");
      continue;
    }
    const size_t before = ported.size() + removed.size();
    const bool binds_top = name.meaning != name.loaded;
    if (item.is(Kind::Wildcard) && verdict.action != Verdict::Action::Leave) {
      context.report(rule, Level::Advice, item,
                     std::format("the names taken from {} are ported where they are used", api), "Remove this import.");
      continue;
    }
    if (verdict.action == Verdict::Action::Drop ||
        (!is_under(api, "torch") && (binds_top || verdict.action == Verdict::Action::Leave) &&
         !item.is(Kind::Wildcard) && all_uses_rewritten(context, name.bound))) {
      removed.push_back(item);
    } else if (verdict.action == Verdict::Action::Rename && !binds_top) {
      ported.push_back(port_item(context, fix, item, verdict));
      report_if_ambiguous(context, name.bound, api);
    } else if (verdict.action == Verdict::Action::Rename && is_under(api, "torch")) {
      // `import torch.cuda` binds only `torch`.
      torch_is_bound_before(context, item) ? removed.push_back(item) : fix.replace(item, "torch");
      apis.push_back(api);
      continue;
    } else if (verdict.action == Verdict::Action::Rename) {
      context.report(rule, Level::Manual, item, std::format("{} is used in ways that cannot be ported", top_of(api)),
                     "Settle its other findings, and port again.");
    }
    const bool changed = ported.size() + removed.size() > before;
    if (changed) apis.push_back(api);
    if (verdict.level && (!changed || verdict.action == Verdict::Action::Rename))
      context.report(rule, *verdict.level, item, verdict.message, verdict.remedy);
  }
  if (apis.empty()) return;
  rearrange(fix, statement, ported, removed);
  if (std::ranges::none_of(ported, [](const PortedItem& one) { return one.module.empty(); })) fix.stand_alone();
  fix.commit(rule_for_api(apis.front()),
             std::format("{} {} to CUDA", join(apis, ", "), apis.size() == 1 ? "belongs" : "belong"));
}

const Check kCudaImportCheck({Kind::Import, Kind::ImportFrom}, check_import);

}  // namespace
}  // namespace offramp
