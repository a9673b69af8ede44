
#include <algorithm>
#include <format>

#include "rules/engine/fix.h"
#include "rules/torch/branches.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kBackendRule({
    .id = "backend",
    .title = "A process group uses NCCL",
    .reason = "NCCL is NVIDIA's. Both vendors call their own library for collectives hccl.",
    .example = "import torch.distributed as dist\n\ndist.init_process_group(\"nccl\")\n",
    .source = "torch-npu,gaudi-bridge",
});

// "cpu:gloo,cuda:nccl"
void check_compound(Context& context, Node string, std::string_view body) {
  const auto parts = split(body, ',');
  const auto is_pair = [](std::string_view part) { return split(part, ':').size() == 2 && !trim(part).contains(" "); };
  const size_t at = lower(body).find("cuda:nccl");
  if (at == std::string::npos || !std::ranges::all_of(parts, is_pair)) return;
  const size_t length = std::string_view("cuda:nccl").size();
  Fix fix(context, string);
  if (context.targets(Vendor::Portable)) {
    const std::string pair = std::format("{{{}}}:{{{}}}", fix.device_type(), fix.support("ACCELERATOR_BACKEND"));
    fix.replace(string, "f" + fix.quoted(std::string(body).replace(at, length, pair)));
  } else {
    const uint32_t begin = body.data() + at - string.tree().source().data();
    fix.replace(begin, begin + length, std::format("{}:{}", context.target().device(), context.target().backend()));
  }
  fix.commit(kBackendRule, std::format("{} gives CUDA tensors to NCCL", string.text()));
}

void check_backend_string(Context& context, Node string) {
  const auto body = plain_string(string);
  if (!has_word(string.text(), "nccl")) return;
  if (!body || string.parent().is(Kind::Concatenated)) {
    const Node whole = string.parent().is(Kind::Concatenated) ? string.parent() : string;
    const bool in_text =
        !string.walk().find([&](Node part) { return part != string && has_word(part.text(), "nccl"); });
    if (!in_text || (taken_as(context, whole) != Takes::Backend && !context.may_be(whole, kToBackend))) return;
    return context.report(kBackendRule, Level::Manual, string, "this backend is put together from NCCL's name",
                          "Write \"hccl\" for \"nccl\", and the target's device for \"cuda\".");
  }
  if (!names_nccl(string)) return check_compound(context, string, *body);
  if (lists_target(context, string.parent()) || string.field() == Field::Key || string.field() == Field::Subscript)
    return;
  const Slot slot = context.values().slot(string);
  if (!context.slot_has(slot, kToBackend)) {
    if (callee_name(call_taking(string)) == "print" || context.slot_has(slot, kToForeign)) return;
    return context.report(kBackendRule, Level::Review, string,
                          std::format("{} is left as it is, because nothing shows that it is a backend", string.text()),
                          "If it is one, write \"hccl\".");
  }
  Fix fix(context, string);
  if (context.targets(Vendor::Portable)) {
    const bool compared = string.enclosing(Kind::Comparison, Kind::CasePattern) ||
                          callee_name(call_taking(string)) == "is_backend_available";
    fix.replace(string,
                fix.support(compared ? "ACCELERATOR_BACKEND" : "BACKEND") + (*body == "nccl" ? "" : ".upper()"));
  } else {
    const uint32_t begin = body->data() - string.tree().source().data();
    fix.replace(begin, begin + body->size(), *body == "NCCL" && !taken_as(context, string) ? "HCCL" : "hccl");
  }
  fix.commit(kBackendRule, std::format("{} is NVIDIA's backend", string.text()));
}

const Check kBackendStringCheck({Kind::String}, check_backend_string, {Destination::File});

}  // namespace
}  // namespace offramp
