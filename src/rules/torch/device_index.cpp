#include "rules/torch/device_index.h"

#include <format>

#include "rules/torch/kinds.h"
#include "rules/torch/verdict.h"
#include "targets/cuda_api.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kDeviceIndexRule({
    .id = "device-index",
    .title = "A bare number names a card",
    .reason = "Before PyTorch 2.3 a number given as a device always means CUDA. On Gaudi a process has one card and "
              "sees it as index 0, whatever its rank; another number has to pick the card before it is first used.",
    .example = "import os\nimport torch\n\nx = torch.ones(3).to(int(os.environ[\"LOCAL_RANK\"]))\n",
    .source = "pytorch,gaudi-bridge",
});

bool is_supported_already(Context& context, Node value) {
  return context.called(unwrap(value)).starts_with("<support>");
}

// A parameter that nobody here passes shows its kind only by its name.
bool may_be_index(Context& context, Node value) {
  const std::string_view name = value.is(Kind::Subscript) ? plain_string(value.last()).value_or("") : last_name(value);
  // `.to()` also takes a dtype, or a tensor to match.
  if (name.ends_with("dtype")) return false;
  if (context.may_be(value, kInt))
    return name.contains("dev") || !context.may_be(value, kTensor) || has_word(name, "rank");
  const bool named =
      has_word(name, "rank") || has_word(name, "gpu") || name.ends_with("_id") || name.ends_with("_index");
  return named && !context.may_be(value, kDevice | kCudaText);
}

void port_place(Context& context, Node value) {
  if (value.is(Kind::Dict)) {
    for (const Node pair : value.children()) {
      if (pair.is(Kind::Pair)) port_place(context, pair.last());
    }
    return;
  }
  if (value.is(Kind::Unary, Kind::ListSplat) || is_supported_already(context, value) || !may_be_index(context, value))
    return;
  Fix fix(context, value);
  if (context.targets(Vendor::Gaudi) && is_first_or_current_card(context, value)) {
    fix.replace(value, fix.device());
  } else if (context.targets(Vendor::Ascend) && value.is(Kind::Integer)) {
    fix.replace(value, fix.quoted(std::format("{}:{}", context.target().device(), value.text())));
  } else {
    fix.pass_through(value, fix.support("device"));
  }
  fix.commit(kDeviceIndexRule, std::format("`{}` may be a card's number", value.text()));
}

void port_index(Context& context, Node value) {
  if (value.is(Kind::None, Kind::Unary) || is_first_or_current_card(context, value) ||
      is_supported_already(context, value) || is_whole_device(context, value)) {
    return;
  }
  Fix fix(context, value);
  fix.pass_through(value, fix.support("index"));
  fix.commit(kDeviceIndexRule,
             std::format("`{}` may be a card's number, but a Gaudi process sees its card as 0", value.text()));
}

void port_indices(Context& context, Node value) {
  value = unwrap(value);
  if (value.is(Kind::Conditional)) {
    port_indices(context, value.first());
    port_indices(context, value.last());
  } else if (value.is(Kind::List, Kind::Tuple) &&
             !value.children().find([](Node item) { return item.is(Kind::ListSplat); })) {
    for (const Node item : value.children()) port_index(context, item);
  } else if (!value.is(Kind::None) && !is_supported_already(context, value)) {
    Fix fix(context, value);
    fix.pass_through(value, fix.support("indices"));
    fix.commit(kDeviceIndexRule, std::format("`{}` lists cards, but a Gaudi process sees its card as 0", value.text()));
  }
}

// Whether the index is dealt with elsewhere, or is not that of an accelerator.
bool leaves_index(Context& context, const Target& gaudi, Node call) {
  const std::string_view api = context.called(call);
  if (api == "torch.device") {
    const Node type = argument(call, 0, "type");
    return plain_string(type) && !names_cuda(type);
  }
  const auto verdict = judge_api(context, gaudi, api, callee(call));
  return verdict && (verdict->to.starts_with("<support>") || verdict->level == Level::Manual);
}

void check_indices(Context& context, Node call) {
  const Target* gaudi = context.runs_on(Vendor::Gaudi);
  if ((gaudi == nullptr && !has_quirk(context.target(), "index_means_cuda")) || callee_name(call) == "cuda") return;
  for (const auto& [value, takes] : device_arguments(context, call)) {
    if (takes == Takes::Device || (takes == Takes::Location && keyword_of(value) == "device_map"))
      port_place(context, value);
    if (gaudi == nullptr) continue;
    if (takes == Takes::Index && !leaves_index(context, *gaudi, call)) port_index(context, value);
    if (takes == Takes::Indices) port_indices(context, value);
  }
}

const Check kDeviceIndexCheck({Kind::Call}, check_indices, {Destination::File});

}  // namespace

bool is_first_or_current_card(Context& context, Node value) {
  const std::string_view api = context.called(value);
  return value.text() == "0" || (leaf_of(api).starts_with("current_device") && !value[Field::Arguments].first());
}

bool is_whole_device(Context& context, Node value) {
  return context.may_be(value, kDevice | kCudaText) && !context.may_be(value, kInt | kNone);
}

}  // namespace offramp
