// Makes the planned edits in one file, and those that need no plan: the start of the ranks, and named cards.

#include "rules/distributed/plan.h"
#include "rules/distributed/rules.h"
#include "rules/engine/fix.h"
#include "rules/engine/imports.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

const Conversion::Part* part_of(const Context& context) {
  const auto& files = context.project().conversion->files;
  const auto part = files.find(context.path());
  return part == files.end() ? nullptr : &part->second;
}

void start_ranks(Context& context, Node root) {
  const Node first = first_after_imports(context, root);
  Fix fix(context, first);
  const std::string call = fix.support("start_ranks") + "()";
  first.previous() ? fix.insert_after(first.previous(), call) : fix.insert_before(first, call);
  fix.commit(ddp::kConvert, "the ranks must meet before anything is put on a card");
}

void apply_wrap(Context& context, const Conversion::Wrap& edit) {
  const Node node(context.root().tree(), edit.node);
  Fix fix(context, node);
  if (edit.replaces) {
    fix.replace(node, fix.support(edit.function));
  } else {
    if (!edit.inner.empty()) fix.pass_through(node, edit.inner);
    if (!edit.more.empty()) fix.wrap(node, "", edit.more);
    fix.pass_through(node, fix.support(edit.function));
  }
  fix.commit(ddp::kConvert, edit.message);
}

void apply_plan(Context& context, Node root) {
  const Conversion::Part* part = part_of(context);
  if (part == nullptr) return;
  for (const auto& [node, rule, level, message, remedy] : part->remarks) {
    context.report(*rule, level, Node(root.tree(), node), message, remedy);
  }
  if (part->is_script) start_ranks(context, root);
  for (const Conversion::Wrap& edit : part->wraps) apply_wrap(context, edit);
  const Node norm = !part->converted ? root.missing() : root.walk().find([&](Node node) {
    return node.is(Kind::Attribute, Kind::Identifier) && context.api(node).starts_with("torch.nn.BatchNorm");
  });
  if (!norm) return;
  context.report(ddp::kBatchNorm, Level::Review, norm, "BatchNorm now sees one rank's slice of the batch",
                 "Keep the slices large, or use torch.nn.SyncBatchNorm where the target has it.");
}

void move_to_own_card(Context& context, Node place) {
  if (context.called(place) == "<support>.own_card" || context.called(call_taking(place)) == "<support>.own_card")
    return;
  Fix fix(context, place);
  fix.pass_through(place, fix.support("own_card"));
  fix.commit(ddp::kConvert, "every rank would use the same card");
}

// On Gaudi a process has one card, whatever index it names.
bool names_cards(const Context& context) { return is_converted(context) && !context.targets(Vendor::Gaudi); }

void check_card_name(Context& context, Node string) {
  const std::string_view text = names_cards(context) ? string_body(string) : "";
  if (!text.starts_with("npu:") && !(text.starts_with("cuda:") && names_cuda(string))) return;
  if (string.field() == Field::Key || one_of(callee_name(call_taking(string)), {"startswith", "replace", "split"}))
    return;
  Node whole = string;
  if (last_name(whole.parent()) == "format") whole = call_of(whole.parent());
  if (whole.parent().is(Kind::Binary) && whole.parent().first() == whole) whole = whole.parent();
  move_to_own_card(context, whole);
}

void check_card_number(Context& context, Node call) {
  if (!names_cards(context)) return;
  const auto is_number = [&](Node value) {
    return !value.is(Kind::None, Kind::String) && !value.text().contains("current_device") &&
           (context.may_be(value, kInt) || has_word(last_name(value), "gpu"));
  };
  const Node first = argument(call, 0, "device");
  const std::string_view name = context.called(call);
  const bool takes_card = (receiver(call) && one_of(callee_name(call), {"cuda", "npu"}) && name != "<support>.cuda") ||
                          callee_name(call) == "set_device" || one_of(name, {"<support>.card", "<support>.device"});
  if (takes_card) {
    if (first && (is_number(first) || !context.may_be(first, kDevice | kCudaText)) && !first.is(Kind::String))
      move_to_own_card(context, first);
    return;
  }
  for (const auto& [value, takes] : device_arguments(context, call)) {
    if ((takes == Takes::Device || takes == Takes::Index) && is_number(value)) move_to_own_card(context, value);
  }
}

void check_split_call(Context& context, Node call) {
  if (!is_converted(context) || context.called(call) != "torch.nn.parallel.data_parallel") return;
  Fix fix(context, call);
  fix.replace(callee(call), fix.support("call_on_own_card"));
  fix.commit(ddp::kConvert, "the ranks now divide the batch, each on one card");
}

const Check kSplitCallCheck({Kind::Call}, check_split_call, Check::First);
const Check kPlanCheck({Kind::Module}, apply_plan);
const Check kCardNameCheck({Kind::String}, check_card_name, Check::First);
const Check kCardNumberCheck({Kind::Call}, check_card_number, Check::First);

}  // namespace

bool is_converted(const Context& context) {
  const Conversion::Part* part = part_of(context);
  return part != nullptr && part->converted;
}

}  // namespace offramp
