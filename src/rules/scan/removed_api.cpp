#include <algorithm>
#include <array>
#include <format>

#include "rules/engine/context.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kRemovedApi({
    .id = "removed-api",
    .title = "An API that PyTorch 2 no longer has",
    .reason =
        "A move to another chip is often also a move to a newer PyTorch, since the vendors' packages begin at 2.1.",
    .example = "from torch._six import inf\n",
    .source = "pytorch,modelzoo",
});

bool depends_on_release(Node use) {
  const auto is_test = [](Node condition) {
    const std::string text = lower(condition.text());
    return std::ranges::any_of(std::array{"torch", "version", "hasattr"},
                               [&](std::string_view word) { return text.contains(word); });
  };
  for (Node outer = use; (outer = outer.enclosing(Kind::If, Kind::Elif, Kind::Conditional, Kind::Try));) {
    if (outer.is(Kind::Try) || is_test(outer.is(Kind::Conditional) ? outer.child(1) : outer[Field::Condition])) {
      return true;
    }
  }
  return false;
}

void report_if_removed(Context& context, Node use, std::string_view name) {
  static const Table& removed = table("torch/removed");
  if (!name.starts_with("torch.")) return;
  const Row* row = removed.find(name.substr(0, name.find('.', std::size("torch"))));
  if (row == nullptr || depends_on_release(use)) return;
  context.report(kRemovedApi, Level::Manual, use, std::format("`{}` is gone from PyTorch 2", row->key()),
                 std::string((*row)["remedy"]));
}

void check_removed_names(Context& context, Node node) {
  if (!node.is(Kind::Module)) {
    if (node.first().is(Kind::Identifier)) report_if_removed(context, node, context.api(node));
    return;
  }
  for (const Binding& binding : context.scopes().imports()) {
    report_if_removed(context, statement_of(binding.name), context.names().meaning(binding));
  }
}

const Check kRemovedApiCheck({Kind::Module, Kind::Attribute}, check_removed_names, {Destination::File});

}  // namespace
}  // namespace offramp
