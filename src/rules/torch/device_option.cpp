#include <format>

#include "rules/engine/fix.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kDeviceOptionRule({
    .id = "device-option",
    .title = "A command-line option takes a device or a backend",
    .reason = "People and their scripts go on typing `--device cuda` after a port. Where argparse reads the option as "
              "text, the port has it translated; any other such option is reported.",
    .example =
        "import argparse\nimport torch\n\nparser = argparse.ArgumentParser()\nparser.add_argument(\"--device\")\n"
        "x = torch.ones(3, device=parser.parse_args().device)\n",
    .source = "offramp",
});

void check_option(Context& context, Node call) {
  const std::string destination = option_destination(call);
  if (destination.empty() || keyword_value(call, "action")) return;
  const Node type = keyword_value(call, "type");
  if (one_of(type.text(), {"int", "float", "bool"}) || context.api(type).starts_with("<support>")) return;
  const Slot slot = context.values().slot(call);
  const std::string_view flag = plain_string(argument(call, 0)).value_or(destination);
  if (context.slot_has(slot, kBackend) && lower(call.text()).contains("nccl")) {
    return context.report(kDeviceOptionRule, Level::Review, call,
                          std::format("`{} nccl` will not work on {}", flag, context.target().title()),
                          "Leave the option out of your command lines, or pass hccl.");
  }
  const bool suggests_device = destination.starts_with("dev") || lower(call.text()).contains("cuda") ||
                               (destination.contains("dev") && !keyword_value(call, "default"));
  if (!suggests_device || !context.slot_has(slot, kPorted)) return;
  const bool is_argparse = callee_name(call) == "add_argument" && !has_splat(call);
  if (!is_argparse || (type && type.text() != "str")) {
    return context.report(kDeviceOptionRule, Level::Review, call,
                          std::format("`{} cuda` will not work on {}", flag, context.target().title()),
                          "Leave the option out of your command lines, or pass the target's device.");
  }
  Fix fix(context, call);
  const std::string translator = fix.support("device");
  type ? fix.replace(type, translator) : fix.append_argument(call, "type=" + translator);
  fix.commit(kDeviceOptionRule, std::format("`{} cuda` has to mean the target's device", flag));
}

const Check kDeviceOptionCheck({Kind::Call}, check_option, {Destination::File});

}  // namespace
}  // namespace offramp
