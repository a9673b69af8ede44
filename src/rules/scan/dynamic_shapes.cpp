#include <format>

#include "rules/scan/limits.h"
#include "rules/scan/tensors.h"
#include "rules/scan/training_loop.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kDynamicShape({
    .id = "dynamic-shape",
    .title = "A shape that depends on the data",
    .reason = "The host must wait to learn the result's size. On Gaudi, and on Ascend with just-in-time compilation, "
              "each new shape may also compile a new graph. It is reported in training loops and in `forward`.",
    .example = "for x in loader:\n    model(x[x > 0]).sum().backward()\n",
    .source = "gaudi-docs,cann",
});

bool is_mask(Context& context, Node index, int depth = 0) {
  index = unwrap(index);
  if (depth > 4) return false;
  if (index.is(Kind::Comparison)) return one_of(operator_of(index), {"<", ">", "<=", ">=", "==", "!="});
  if (index.is(Kind::Unary)) return index.text().starts_with('~') && is_mask(context, index.first(), depth + 1);
  if (index.is(Kind::Binary))
    return one_of(operator_of(index), {"&", "|"}) && is_mask(context, index.first(), depth + 1);
  if (index.is(Kind::Call))
    return receiver(index) && one_of(callee_name(index), {"bool", "eq", "ne", "gt", "lt", "ge", "le"});
  if (!index.is(Kind::Identifier)) return false;
  const auto bindings = context.scopes().reaching(index);
  return bindings.size() == 1 && bindings[0]->how == Binding::Assigned &&
         is_mask(context, bindings[0]->value, depth + 1);
}

// What gives `node` a size that depends on values; empty if nothing does.
std::string data_dependence(Context& context, Node node) {
  if (node.is(Kind::Subscript)) {
    const bool selects = !node.first().is(Kind::List, Kind::Tuple, Kind::Dict) && is_mask(context, node.child(1)) &&
                         !is_store(node) && tensor_facts(context, node.first()).place != Place::Host;
    return selects ? "Indexing with a mask" : "";
  }
  if (!node.is(Kind::Call)) return {};
  const std::string_view leaf = callee_name(node);
  const bool sized_by_values = one_of(leaf, {"nonzero", "masked_select", "unique", "unique_consecutive", "argwhere"}) ||
                               (leaf == "where" && !argument(node, 1) && context.called(node) == "torch.where");
  if (!sized_by_values || torch_api_called(context, node, [](std::string_view) { return true; }).empty()) return {};
  return tensor_facts(context, first_input(context, node)).place == Place::Host ? "" : std::format("`{}`", leaf);
}

void check_shape(Context& context, Node node) {
  const std::string what = data_dependence(context, node);
  if (what.empty()) return;
  report_once(context, kDynamicShape, Level::Advice, node, context.path() + what,
              what + " gives a shape that depends on the data, and a new shape may compile a new graph",
              "Keep the shape fixed: multiply by the mask, use torch.where(mask, a, b), or pad to a few sizes.");
}

const Check kLoopShapeCheck({Kind::For, Kind::While}, [](Context& context, Node loop) {
  if (is_in_forward(loop)) return;
  for (const Node node : every_training_step(context, loop)) check_shape(context, node);
});

const Check kForwardShapeCheck({Kind::Function}, [](Context& context, Node function) {
  if (function[Field::Name].text() != "forward") return;
  for (const Node node : function.walk()) check_shape(context, node);
});

}  // namespace
}  // namespace offramp
