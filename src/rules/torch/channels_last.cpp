#include <format>

#include "rules/engine/fix.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kChannelsLastRule({
    .id = "channels-last",
    .title = "Tensors are laid out as channels_last",
    .reason = "torch_npu raises on that layout, and picks one of its own. A layout changes no value, so the port asks "
              "for the plain one.",
    .example = "import torch\n\nx = torch.ones(1, 2, 3, 3).to(memory_format=torch.channels_last)\n",
    .source = "torch-npu",
});

void check_channels_last(Context& context, Node node) {
  if (context.runs_on(Vendor::Ascend) == nullptr || !last_name(node).starts_with("channels_last")) return;
  const std::string_view api = context.api(node);
  const Node direct = node.is(Kind::Attribute) ? node.first() : node;
  const auto bindings = direct.is(Kind::Identifier) ? context.scopes().reaching(direct) : std::vector<const Binding*>();
  if (owner_of(api) != "torch" || bindings.empty() || bindings.front()->how != Binding::Imported) return;
  if (callee_name(call_taking(node)) == "is_contiguous" || node.parent().is(Kind::Comparison)) {
    return context.report(kChannelsLastRule, Level::Review, node, "no tensor is channels_last on Ascend",
                          "Check that the code does not depend on this test being true.");
  }
  Fix fix(context, node);
  if (context.targets(Vendor::Portable)) {
    const std::string_view name = leaf_of(api);
    fix.replace(node, fix.support(name, std::format("{} = torch.contiguous_format if ACCELERATOR == \"npu\" else {}\n",
                                                    name, api)));
  } else {
    fix.replace(node, fix.spell("torch.contiguous_format"));
    fix.stand_alone();
  }
  fix.commit(kChannelsLastRule, std::format("Ascend refuses {}", api));
}

const Check kChannelsLastCheck({Kind::Attribute, Kind::Identifier}, check_channels_last);

}  // namespace
}  // namespace offramp
