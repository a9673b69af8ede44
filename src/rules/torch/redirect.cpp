// In a running process, strings keep saying "cuda". They are translated where they reach PyTorch, and the target's
// names are translated back where they are compared.

#include <algorithm>
#include <format>

#include "rules/engine/fix.h"
#include "rules/engine/layout.h"
#include "rules/torch/branches.h"
#include "rules/torch/kinds.h"
#include "targets/cuda_api.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kRedirectRule({
    .id = "redirect",
    .title = "`offramp run` translates a device or backend as it is used",
    .reason = "A value may come from anywhere: a flag, a config file or another library. So it is translated where it "
              "reaches PyTorch, and nowhere else, which leaves paths and log lines as they were on the GPU.",
    .source = "offramp",
});

bool has_no_device(Node value) {
  if (const auto text = plain_string(value)) return !lower(*text).contains("cuda") && !lower(*text).contains("nccl");
  return value.is(Kind::None, Kind::Lambda, Kind::True, Kind::False) || last_name(value).ends_with("dtype");
}

void translate(Context& context, Node value, Takes takes) {
  const std::string_view api = context.api(value);
  if (has_no_device(value) || (is_under(api, "torch") && (!api.contains("(") || api == "torch.device()"))) return;
  const bool gaudi = context.targets(Vendor::Gaudi);
  const bool numbers = (gaudi || has_quirk(context.target(), "index_means_cuda")) && imports_torch_itself(context);
  const char* function = "named";
  if (takes == Takes::Backend) function = "backend_named";
  if (takes == Takes::Device && numbers) function = "placed";
  if (takes == Takes::Location && numbers) function = "placed";
  if (takes == Takes::Index && gaudi) function = "index";
  if (takes == Takes::Indices && gaudi) function = "indices";
  if (value.is(Kind::Integer) && function == std::string_view("named")) return;
  Fix fix(context, value);
  if (plain_string(value) == "cuda") {
    fix.replace(value, fix.device());
  } else {
    fix.pass_through(value, fix.support(function));
  }
  fix.commit(kRedirectRule, std::format("`{}` is given as a {}", value.text().substr(0, value.text().find('\n')),
                                        takes == Takes::Backend ? "backend" : "device"));
}

// Whether a `device=` given to something other than a known library may end up in torch without being seen again.
bool may_lead_to_torch(Context& context, Node call) {
  const Node definition = context.names().definition(callee(call));
  if (definition) return definition.is(Kind::Class) && context.may_be(callee(call), kModule | kTensor);
  const std::string_view api = context.called(call);
  if (api == "functools.partial") return runs_on_torch(context.api(argument(call, 0)));
  const std::string_view name = callee_name(call);
  if (one_of(name, {"format", "update", "set_defaults", "Namespace", "SimpleNamespace"}) ||
      is_foreign_call(context, call))
    return false;
  return api.empty() || api.contains("(") || (!name.empty() && name[0] >= 'A' && name[0] <= 'Z');
}

void redirect_arguments(Context& context, Node call) {
  const std::string_view name = callee_name(call);
  const std::string_view api = context.called(call);
  if (name == "cuda" && receiver(call)) {
    // The runtime replaces this method, so it is only listed.
    Fix fix(context, call);
    return fix.commit(kRedirectRule, "`.cuda()` moves to the target");
  }
  const auto known = device_arguments(context, call);
  for (const auto& [value, takes] : known) translate(context, value, takes);
  if (one_of(api, {"builtins.getattr", "builtins.hasattr"}) && context.api(argument(call, 0)) == "torch")
    translate(context, argument(call, 1), Takes::Type);
  const bool of_torch = runs_on_torch(api) || (receiver(call) && (name == "to" || name.starts_with("new_")));
  for (const Node given : arguments(call)) {
    const std::string_view keyword = given.is(Kind::Keyword) ? given.first().text() : "";
    if (known.empty() && keyword == "device" && may_lead_to_torch(context, call))
      translate(context, given.last(), Takes::Type);
    if (known.empty() && of_torch && keyword.ends_with("_backend")) translate(context, given.last(), Takes::Backend);
    if ((given.is(Kind::DictSplat) && of_torch) || (given.is(Kind::ListSplat) && name == "to")) {
      Fix fix(context, given.first());
      fix.pass_through(given.first(), fix.support(given.is(Kind::DictSplat) ? "keywords" : "positional"));
      fix.commit(kRedirectRule, std::format("`{}` may hold a device", given.text().substr(0, given.text().find('\n'))));
    }
  }
}

bool names_gpu_literally(Node node) {
  return static_cast<bool>(node.walk().find([](Node part) { return names_cuda(part) || names_nccl(part); }));
}

// `x.device.type`, `str(x.device)` or `get_backend()`.
bool gives_target_name(Context& context, Node value) {
  if (value.is(Kind::Attribute)) return last_name(value) == "type" && lower(value.first().text()).contains("dev");
  if (value.is(Kind::Identifier)) return lower(value.text()).contains("dev") && lower(value.text()).contains("type");
  return context.called(value) == "torch.distributed.get_backend" ||
         (callee_name(value) == "str" && lower(value.text()).contains("dev"));
}

void translate_back(Context& context, Node value) {
  if (!value.is(Kind::Identifier, Kind::Attribute, Kind::Call, Kind::Subscript, Kind::Parenthesized)) return;
  Fix fix(context, value);
  fix.pass_through(value, fix.support("as_cuda"));
  fix.commit(kRedirectRule, "this is compared as if the device were CUDA");
}

bool names_target_literally(Context& context, Node node) {
  return static_cast<bool>(node.walk().find([&](Node part) {
    const std::string_view text = plain_string(part).value_or("");
    return text.starts_with(context.target().device()) || text == context.target().backend();
  }));
}

void redirect_comparison(Context& context, Node comparison) {
  const std::string_view operation = operator_of(comparison);
  if ((operation != "==" && operation != "!=" && !operation.ends_with("in")) ||
      names_target_literally(context, comparison))
    return;
  const auto sides = {comparison.first(), comparison.last()};
  const auto is_other_literal = [](Node side) {
    return side.is(Kind::String, Kind::Tuple, Kind::List, Kind::Set) && !names_gpu_literally(side);
  };
  if (std::ranges::any_of(sides, is_other_literal)) return;
  const auto speaks = [&](Node side) {
    return gives_target_name(context, side) || (!side.is(Kind::Call) && names_gpu_literally(side)) ||
           context.may_be(side, kCudaText);
  };
  if (std::ranges::none_of(sides, speaks)) return;
  for (const Node side : sides) translate_back(context, side);
}

void redirect_lookup(Context& context, Node node) {
  if (node.is(Kind::Match)) {
    const auto cases = node[Field::Body].children();
    const bool about_cuda =
        static_cast<bool>(cases.find([](Node option) { return names_gpu_literally(option.first()); }));
    if (about_cuda && !cases.find([&](Node option) { return names_target_literally(context, option.first()); }))
      translate_back(context, node[Field::Subject]);
    return;
  }
  const std::string_view method = callee_name(node);
  if (one_of(method, {"startswith", "removeprefix"}) && names_gpu_literally(argument(node, 0)) &&
      !names_target_literally(context, node)) {
    return translate_back(context, receiver(node));
  }
  const Node key = node.is(Kind::Subscript) ? node.last() : method == "get" ? argument(node, 0) : node.missing();
  const Node container = node.is(Kind::Subscript) ? node.first() : receiver(node);
  if (!key || !container || is_store(node) || !is_inert(container) || key.is(Kind::String, Kind::Integer, Kind::Slice))
    return;
  if (!gives_target_name(context, key) && !context.may_be(container, kCudaKeyed)) return;
  Fix fix(context, key);
  const std::string_view holder = container.text();
  if (holder.contains("\n") || key.previous() != (node.is(Kind::Subscript) ? container : key.missing())) return;
  fix.wrap(key, std::format("{}({}, ", fix.support("key_in"), holder), ")");
  fix.commit(kRedirectRule, "this is looked up under CUDA's name if the target's is missing");
}

const Check kRedirectArgumentsCheck({Kind::Call}, redirect_arguments, {Destination::Process});
const Check kRedirectComparisonCheck({Kind::Comparison}, redirect_comparison, {Destination::Process});
const Check kRedirectLookupCheck({Kind::Call, Kind::Subscript, Kind::Match}, redirect_lookup, {Destination::Process});

}  // namespace
}  // namespace offramp
