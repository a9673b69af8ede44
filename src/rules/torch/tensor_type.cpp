#include <format>

#include "rules/engine/fix.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kTensorTypeRule({
    .id = "tensor-type",
    .title = "A tensor type such as torch.cuda.FloatTensor is used as a type or a name",
    .reason =
        "These types stand for a device and a dtype at once. Ascend has its own; Gaudi's take data but not sizes, "
        "and `.type()` does not know them.",
    .example = "import torch\n\nx = torch.ones(3).type(\"torch.cuda.FloatTensor\")\n",
    .source = "torch-npu,gaudi-bridge",
});

bool is_float_type(Context& context, Node value) {
  return context.api(value) == "torch.cuda.FloatTensor" || plain_string(value) == "torch.cuda.FloatTensor";
}

void check_default_type(Context& context, Node call) {
  const Node type = argument(call, 0, "t");
  if (!is_float_type(context, type) || !callee(call).is(Kind::Attribute)) {
    return context.report(kTensorTypeRule, Level::Manual, call, "the default tensor type cannot be one of the target's",
                          "Call torch.set_default_device and torch.set_default_dtype.");
  }
  Fix fix(context, call);
  fix.replace(callee(call).last(), "set_default_device");
  fix.replace(arguments(call).find([](Node) { return true; }), fix.device());
  fix.commit(kTensorTypeRule, "this makes CUDA the default device");
}

void check_type_call(Context& context, Node call) {
  const std::string_view name = callee_name(call);
  if (name != "type" && name != "set_default_tensor_type") return;
  const Node type = argument(call, 0, name == "type" ? "dtype" : "t");
  // In a process, a variable may hold a type from a file that is not seen.
  const bool unseen = name == "type" && context.writes_for(Destination::Process) &&
                      type.is(Kind::Identifier, Kind::Attribute) && last_name(type) != "dtype" &&
                      context.api(type).empty();
  if (!type || (!unseen && !context.may_be(type, kTensorType))) return;
  if (name != "type") return check_default_type(context, call);
  if (!receiver(call) || context.targets(Vendor::Ascend)) return;
  Fix fix(context, call);
  if (!keyword_of(type).empty()) fix.replace(type.parent().first(), "kind");
  fix.call_as_function(call, fix.support("as_type"));
  fix.commit(kTensorTypeRule, "`.type()` moves to CUDA here");
}

void check_type_name(Context& context, Node string) {
  const auto body = plain_string(string);
  if (!body || !is_under(*body, "torch.cuda") || body->find_first_of(" (") != std::string_view::npos) return;
  if (context.called(call_taking(string)).starts_with("<support>")) return;
  if (owner_of(*body) != "torch.cuda" || !body->ends_with("Tensor")) {
    return context.report(kTensorTypeRule, Level::Review, string,
                          std::format("{} names part of torch.cuda as text, so it is left as it is", string.text()),
                          "If it is looked up or patched, name the target's counterpart.");
  }
  Fix fix(context, string);
  const std::string device = context.targets(Vendor::Portable) ? std::format("{{{}}}", fix.device_type())
                                                               : std::string(context.target().device());
  const uint32_t at = body->data() - string.tree().source().data() + std::string_view("torch.").size();
  fix.replace(at, at + std::string_view("cuda").size(), device);
  if (context.targets(Vendor::Portable))
    fix.replace(string.begin(), string.begin() + string.text().find_first_of("\"'"), "f");
  fix.commit(kTensorTypeRule, std::format("{} is a CUDA tensor type", string.text()));
}

const Check kTypeCallCheck({Kind::Call}, check_type_call);
const Check kTypeNameCheck({Kind::String}, check_type_name);

}  // namespace
}  // namespace offramp
