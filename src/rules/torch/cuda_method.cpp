#include <format>

#include "rules/engine/fix.h"
#include "rules/torch/device_index.h"
#include "rules/torch/kinds.h"
#include "rules/torch/verdict.h"
#include "targets/cuda_api.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kCudaMethodRule({
    .id = "cuda-method",
    .title = "`.cuda()` or `.is_cuda` on a tensor or module",
    .reason =
        "`.cuda()` raises without CUDA, and `.is_cuda` is quietly false. Ascend has `.npu()` and `.is_npu`; Gaudi "
        "has neither. A class of the project's own with a member of that name keeps it.",
    .example = "import torch\n\nx = torch.ones(3).cuda()\nassert x.is_cuda\n",
    .source = "torch-npu,gaudi-bridge",
});

enum class Owner : uint8_t { Torch, Project, Either, Unseen };

// Whose `cuda` or `is_cuda` an attribute is.
Owner owner_of_member(Context& context, Node attribute, Bits own) {
  const Node object = attribute.first();
  const std::string_view name = context.api(object);
  // A module's function, or a class's.
  if (!name.empty() && !name.contains("(") && !name.starts_with("<here>")) {
    if (!context.is_own(name) || context.project().modules.has_module(leaf_of(name))) return Owner::Project;
  }
  if (context.may_be(object, own)) return context.may_be(object, kTensor) ? Owner::Either : Owner::Project;
  if (!context.noted("own member", last_name(attribute)) || context.may_be(object, kTensor | kModule))
    return Owner::Torch;
  return context.may_be(object, kUnknown) ? Owner::Either : Owner::Unseen;
}

void report_unseen(Context& context, Node attribute) {
  context.report(
      kCudaMethodRule, Level::Review, attribute.last(),
      std::format("`{}` is left as it is: the project has a `{}` of its own, and nothing shows which this is",
                  attribute.text(), last_name(attribute)),
      "If it is a tensor's, annotate the variable as torch.Tensor and port again.");
}

// `.cuda(device, non_blocking)` as `.to(device, non_blocking=...)`.
void move_with_to(Context& context, Fix& fix, Node call, Node place) {
  fix.replace(callee(call).last(), "to");
  const bool current = place.is(Kind::None) || (is_first_or_current_card(context, place) &&
                                                (context.targets(Vendor::Gaudi) || place.is(Kind::Call)));
  if (!place) {
    fix.prepend_argument(call, fix.device());
  } else if (current) {
    fix.replace(place, fix.device());
  } else if (!is_whole_device(context, place)) {
    fix.pass_through(place, fix.support("card"));
  }
  if (const Node second = argument(call, 1)) fix.wrap(second, "non_blocking=", "");
}

void check_cuda_call(Context& context, Node call) {
  const Node method = callee(call);
  if (!method.is(Kind::Attribute) || last_name(method) != "cuda") return;
  const Owner owner = owner_of_member(context, method, kOwnCuda);
  if (owner == Owner::Project) return;
  if (owner == Owner::Unseen) return report_unseen(context, method);
  const Node place = argument(call, 0, "device");
  const bool ascend = context.targets(Vendor::Ascend);
  // A storage, as map_location's function is given, has `.npu()` but no `.to()` that takes a name.
  const bool storage = has_word(receiver(call).text(), "storage") || keyword_of(call.parent()) == "map_location";
  Fix fix(context, method.last());
  // Module.npu takes an index only.
  const auto is_index = [&] {
    return context.may_be(place, kInt) && !context.may_be(place, kDevice | kCudaText | kText);
  };
  if (owner == Owner::Either || has_splat(call) || (storage && !ascend)) {
    fix.call_as_function(call, fix.support("cuda"));
  } else if (ascend && (!place || place.is(Kind::None) || storage || is_index())) {
    fix.replace(method.last(), std::string(context.target().device()));
  } else {
    move_with_to(context, fix, call, place);
  }
  fix.commit(kCudaMethodRule, "`.cuda()` moves to a CUDA device");
}

void check_cuda_attribute(Context& context, Node attribute) {
  const std::string_view name = last_name(attribute);
  const bool running = context.writes_for(Destination::Process);
  if (name == "cuda" && !running && !call_of(attribute) && !is_store(attribute) && attribute.field() != Field::Object &&
      context.may_be(attribute.first(), kTensor) && !context.scopes().class_of_self(attribute.first())) {
    context.report(kCudaMethodRule, Level::Manual, attribute.last(),
                   "`.cuda` is taken as a value, to be called elsewhere",
                   "Write a function that calls `.cuda()`, and port again.");
  }
  if (is_listed_cuda_member(name) && !is_store(attribute)) {
    const auto verdict = judge_api(context, context.target(), std::format(".{}", name), attribute);
    if (verdict && verdict->level)
      context.report(kCudaMethodRule, *verdict->level, attribute.last(), verdict->message, verdict->remedy);
  }
  if (name != "is_cuda" || is_store(attribute) || call_of(attribute)) return;
  const Owner owner = running ? Owner::Either : owner_of_member(context, attribute, kOwnIsCuda);
  if (owner == Owner::Project) return;
  if (owner == Owner::Unseen) return report_unseen(context, attribute);
  Fix fix(context, attribute.last());
  if (owner == Owner::Either) {
    fix.wrap(attribute, fix.support("is_cuda") + "(", "");
    fix.replace(attribute.first().end(), attribute.end(), ")");
  } else if (context.targets(Vendor::Ascend)) {
    fix.replace(attribute.last(), std::format("is_{}", context.target().device()));
  } else {
    fix.replace(attribute.last(), std::format("device.type == {}", fix.device_type()));
    if (attribute.parent().is(Kind::Comparison, Kind::Binary, Kind::Unary, Kind::Attribute, Kind::Not, Kind::Await,
                              Kind::Interpolation))
      fix.wrap(attribute, "(", ")");
  }
  fix.commit(kCudaMethodRule, "`.is_cuda` is false for a tensor on the target");
}

void check_lookup(Context& context, Node call) {
  if (callee_name(call) != "getattr" || !one_of(plain_string(argument(call, 1)).value_or(""), {"is_cuda", "cuda"}))
    return;
  const Node object = argument(call, 0);
  const bool asks_tensor = plain_string(argument(call, 1)) == "is_cuda" ? !context.may_be(object, kOwnIsCuda)
                                                                        : context.may_be(object, kTensor | kModule);
  if (!asks_tensor) return;
  context.report(kCudaMethodRule, Level::Review, call,
                 std::format("{} is looked up by name, so it is left as it is", argument(call, 1).text()),
                 "If the object is a tensor or module, write the attribute out and port again.");
}

const Check kCudaCallCheck({Kind::Call}, check_cuda_call, {Destination::File, Destination::TorchScript});
const Check kCudaLookupCheck({Kind::Call}, check_lookup, {Destination::File});
const Check kCudaAttributeCheck({Kind::Attribute}, check_cuda_attribute);

}  // namespace
}  // namespace offramp
