#include <format>

#include "rules/engine/fix.h"
#include "rules/torch/branches.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kDeviceStringRule({
    .id = "device-string",
    .title = "A string names a CUDA device",
    .reason = "\"cuda\" is renamed where its value reaches PyTorch as a device, or is compared with one, also across "
              "functions and modules. A path, a key or a log line stays as it is. On Gaudi a process has one card, "
              "so an index picks the card and the device is always hpu:0.",
    .example = "import torch\n\nx = torch.ones(3, device=\"cuda\")\n",
    .source = "torch-npu,gaudi-bridge",
});

// The expression that fills in a template's index: the string itself, or what is built around it.
Node whole_device_name(Node string) {
  const Node parent = string.parent();
  if (last_name(parent) == "format" && call_of(parent)) return call_of(parent);
  Node whole = string;
  while (whole.field() == Field::Left && whole.parent().is(Kind::Binary) &&
         one_of(operator_of(whole.parent()), {"+", "%"})) {
    whole = whole.parent();
  }
  return whole;
}

// Places where the word is plainly no device.
bool is_mere_text(Context& context, Node string) {
  const Node holder = whole_device_name(string).parent();
  const std::string_view function = callee_name(call_taking(whole_device_name(string)));
  if (string.field() == Field::Key || string.field() == Field::Subscript ||
      holder.is(Kind::Binary, Kind::ExpressionStatement))
    return true;
  if (one_of(keyword_of(string), {"dest", "help", "name", "metavar"}) ||
      (function == "add_argument" && keyword_of(string).empty()))
    return true;
  const bool looks_up = one_of(function, {"getattr", "hasattr", "setattr", "get", "pop", "setdefault"}) &&
                        argument(call_taking(string), function.ends_with("attr") ? 1 : 0) == string;
  return looks_up || one_of(function, {"print", "info", "debug", "warning", "warn", "error", "write", "join"}) ||
         function.ends_with("Error") || context.slot_has(context.values().slot(string), kToForeign);
}

void rename_prefix(Context& context, Fix& fix, Node string) {
  const uint32_t at = string_body(string).data() - string.tree().source().data();
  fix.replace(at, at + std::string_view("cuda").size(), std::string(context.target().device()));
}

void report_second_card(Context& context, Node string, std::string_view body) {
  const bool several = context.once([&] {
    std::set<std::string_view> cards;
    for (const Node node : context.root().walk()) {
      if (names_cuda(node) && is_digits(string_body(node).substr(4).substr(string_body(node).size() > 4 ? 1 : 0)))
        cards.insert(string_body(node));
    }
    return cards.size() > 1;
  });
  if (!several || body == "cuda:0") return;
  context.report(
      kDeviceStringRule, Level::Review, string,
      "this file names several cards, but a Gaudi process has one, so all of it lands on the first that is used",
      "If it does not fit on one card, start a process per card and shard the model with FSDP.");
}

void rewrite_device_string(Context& context, Node string) {
  const std::string_view body = string_body(string);
  const Node whole = whole_device_name(string);
  const bool portable = context.targets(Vendor::Portable);
  const bool placed = context.slot_has(context.values().slot(string), kToPlace);
  const bool is_prefix = whole == string && body == "cuda:";
  const bool has_index = !is_prefix && (body != "cuda" || whole != string);
  const bool is_pattern = static_cast<bool>(string.enclosing(Kind::CasePattern));
  const bool needs_card = has_index && (portable || (context.targets(Vendor::Gaudi) && body != "cuda:0"));
  const bool unfilled = whole == string && !string.first() && body.find_first_of("{%") != std::string_view::npos;
  if ((needs_card && (unfilled || is_pattern)) || (is_prefix && placed && !context.targets(Vendor::Ascend))) {
    return context.report(kDeviceStringRule, Level::Manual, string,
                          "this names a CUDA card whose index is filled in elsewhere",
                          "Build the name in one expression, such as f\"cuda:{index}\", and port again.");
  }
  Fix fix(context, string);
  if (!portable) {
    rename_prefix(context, fix, string);
  } else if (!has_index) {
    const std::string name = placed && !is_prefix ? fix.device() : fix.device_type();
    fix.replace(string, is_prefix ? std::format("({} + {})", name, fix.quoted(":")) : name);
  }
  if (needs_card) fix.pass_through(whole, fix.support("device"));
  fix.commit(kDeviceStringRule, std::format("{} is a CUDA device", string.text()));
  if (context.runs_on(Vendor::Gaudi) != nullptr && has_index && !string.first() && whole == string)
    report_second_card(context, string, body);
}

bool is_given_to_support(Context& context, Node string) {
  return context.called(call_taking(whole_device_name(string))).starts_with("<support>") && keyword_of(string).empty();
}

// The dictionary given as map_location speaks of the checkpoint's devices, and is translated when it is loaded.
bool maps_locations(Context& context, Node string) {
  const Node pair = whole_device_name(string).parent();
  return pair.is(Kind::Pair) && whole_device_name(string).field() == Field::Key &&
         context.may_be(pair.last(), kToDevice | kCudaText);
}

// A list of device names deep in a table says which devices something supports, and that does not change by renaming.
bool is_table_cell(Context& context, Node string) {
  const Node list = string.parent();
  if (!list.is(Kind::Tuple, Kind::List, Kind::Set) || context.slot_has(context.values().slot(string), kToPlace))
    return false;
  return list.parent().is(Kind::Pair, Kind::Tuple, Kind::List) || list.text().contains("rocm") ||
         (list.parent().is(Kind::Arguments) &&
          !one_of(callee_name(call_taking(list)), {"startswith", "Choice", "assertIn", "set", "frozenset"}));
}

// A name that is put together in a way that names_cuda() does not know is translated once it is whole.
bool translate_odd_name(Context& context, Node string) {
  const std::string_view body = string_body(string);
  const bool in_parts = string.parent().is(Kind::Concatenated);
  if (!body.starts_with("cuda") || string.text().starts_with('b') || (in_parts && string.previous()) ||
      !one_of(body.substr(4, 1), {"", ":", "{", "%"})) {
    return false;
  }
  const Node whole = whole_device_name(in_parts ? string.parent() : string);
  if (context.called(call_taking(whole)).starts_with("<support>")) return true;
  const bool has_index = body.starts_with("cuda:") && body.find_first_of("%{") == 5 && !body.contains(" ") &&
                         !is_mere_text(context, string);
  if (!has_index && !taken_as(context, whole) && !context.may_be(whole, kToDevice)) return false;
  Fix fix(context, string);
  fix.pass_through(whole, fix.support("device"));
  fix.commit(kDeviceStringRule, std::format("{} begins the name of a CUDA device", string.text()));
  return true;
}

void check_device_string(Context& context, Node string) {
  const Slot slot = context.values().slot(string);
  if (!names_cuda(string)) {
    if (!lower(string.text()).contains("nccl") && translate_odd_name(context, string)) return;
    if (context.runs_on(Vendor::Gaudi) == nullptr || !joins_type_and_index(string) || !context.slot_has(slot, kToPlace))
      return;
    const Node whole = whole_device_name(string);
    if (whole == string && (!string.first() || string_body(string).ends_with(":0"))) return;
    Fix fix(context, string);
    fix.pass_through(whole, fix.support("device"));
    return fix.commit(kDeviceStringRule, "this device has an index, but a Gaudi process sees its one card as hpu:0");
  }
  if (is_given_to_support(context, string) || lists_target(context, string.parent()) || maps_locations(context, string))
    return;
  const Node call = call_taking(string);
  // What is written into another library's settings stays its own, whatever else has the same key.
  const bool foreign = (call && is_foreign_call(context, call)) ||
                       (string.parent().is(Kind::Pair) && context.slot_has(slot, kToForeign));
  const bool has_index = string_body(string).size() > std::string_view("cuda:").size() ||
                         (string_body(string) == "cuda:" && whole_device_name(string) != string);
  if (!foreign && !is_table_cell(context, string) &&
      (context.slot_has(slot, kToDevice) || (has_index && !is_mere_text(context, string)))) {
    return rewrite_device_string(context, string);
  }
  const bool is_setting = lower(keyword_of(string)).contains("device") ||
                          (string.parent().is(Kind::Pair) && string.parent().first().text().contains("device"));
  if (is_mere_text(context, string) && !is_setting) return;
  context.report(
      kDeviceStringRule, Level::Review, string,
      std::format("{} is left as it is, because nothing shows that it is a PyTorch device", string.text()),
      foreign ? "It goes to a library that does not run on PyTorch. Choose its CPU, or its own support for the target."
              : "If it is one, name the target's device here.");
}

// A renamed device may also serve as a key, or as part of a path.
void check_other_use(Context& context, Node node) {
  const Node key = node.is(Kind::Subscript)     ? node.last()
                   : callee_name(node) == "get" ? argument(node, 0)
                                                : node.missing();
  const Node container = node.is(Kind::Subscript) ? node.first() : receiver(node);
  if (key && !key.is(Kind::String, Kind::Integer, Kind::Slice) && context.may_be(container, kCudaKeyed) &&
      context.may_be(key, kDevice | kPorted | kBackend)) {
    context.report(kDeviceStringRule, node.is(Kind::Subscript) ? Level::Manual : Level::Review, node,
                   "this looks a device or backend up in a dictionary that is keyed by CUDA's name",
                   std::format("Add an entry for {} to the dictionary.", context.target().title()));
  }
  if (!node.is(Kind::Call) || !is_foreign_call(context, node)) return;
  for (const Node given : arguments(node)) {
    const Node value = given.is(Kind::Keyword) ? given.last() : given;
    if (!value.is(Kind::Identifier, Kind::Attribute) || !context.may_be(value, kCudaText) ||
        !context.may_be(value, kPorted))
      continue;
    context.report(kDeviceStringRule, Level::Review, value,
                   std::format("`{}` will hold the target's device where it held \"cuda\", and here it leaves PyTorch",
                               value.text()),
                   "If this path or library needs the old word, give it a variable of its own.");
  }
}

const Check kDeviceStringCheck({Kind::String}, check_device_string, {Destination::File, Destination::TorchScript});
const Check kOtherUseCheck({Kind::Subscript, Kind::Call}, check_other_use, {Destination::File});

}  // namespace
}  // namespace offramp
