
#include <algorithm>
#include <format>

#include "rules/torch/branches.h"
#include "rules/torch/kinds.h"
#include "rules/torch/verdict.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kNvidiaTestRule({
    .id = "nvidia-test",
    .title = "A test for CUDA guards something that only NVIDIA's cards have",
    .reason =
        "Most tests for CUDA ask whether there is an accelerator, and are ported. This one leads to a CUDA kernel or "
        "library, so porting it would send the target there. It is kept, and the target takes the other path.",
    .example =
        "import roi_cuda\n\n\ndef pool(x):\n    if x.is_cuda:\n        return roi_cuda.pool(x)\n    return x.mean()\n",
    .source = "offramp",
});

bool is_nvidia_word(std::string_view text) {
  const auto words = {
      "triton",     "rocm",          "nvidia", "apex",     "bitsandbytes", "bnb",        "xformers",
      "flash_attn", "cpp_extension", "gesvd",  "deepgemm", "tensorrt",     "io_binding", "associative_scan"};
  const auto with_cuda = {"kernel", "kernels", "ext", "extension", "obj", "op", "ops", "execution"};
  const auto has = [&](std::string_view word) { return has_word(text, word); };
  return std::ranges::any_of(words, has) || (has("cuda") && std::ranges::any_of(with_cuda, has));
}

// A compiled extension, or a kernel launch. The project's own Python is ported with the rest.
bool calls_cuda_kernel(Context& context, Node call) {
  const Node called = callee(call);
  if (called.is(Kind::Subscript)) return has_word(called.first().text(), "kernel");
  const std::string_view api = context.api(called);
  if (api.empty() || callee_name(call) == "cuda" || context.is_own(api) || judge_chain(context, called)) return false;
  const bool compiled = !is_under(api, "torch") || is_under(api, "torch.ops") || is_under(api, "torch._C");
  return compiled && (has_word(api, "cuda") || has_word(api, "cudnn")) && !api.contains("avail");
}

// Text counts only in the test itself: a message that the code prints may mention anything.
Node nvidia_evidence(Context& context, Node region, bool is_test) {
  return region.walk().find([&](Node node) {
    if (node.is(Kind::Call)) return calls_cuda_kernel(context, node);
    return (node.is(Kind::Identifier) || (node.is(Kind::String) && (is_test || !node.text().contains(" ")))) &&
           is_nvidia_word(node.text());
  });
}

bool names_place(Node string) { return names_cuda(string) && !string.enclosing(Kind::Comparison); }

// Code that moves tensors or trains needs the accelerator for more than its kernel.
bool places_work(Node region) {
  return static_cast<bool>(region.walk().find([](Node call) {
    const bool moves = callee_name(call) == "to";
    const bool picks_device =
        (call.is(Kind::Assignment, Kind::Return) || moves) && call.last().walk().find(names_place);
    return picks_device || (moves && is_statement(call)) ||
           one_of(callee_name(call), {"cuda", "set_device", "device_count", "backward", "init_process_group",
                                      "autocast", "DistributedDataParallel"});
  }));
}

void keep_test(Context& context, Node test, Node evidence, std::initializer_list<Node> kept) {
  for (const Node node : kept) keep_cuda_code(context, kNvidiaTestRule, node, test);
  const std::string_view shown = evidence.is(Kind::Call) ? callee(evidence).text() : evidence.text();
  context.report(kNvidiaTestRule, Level::Review, test,
                 std::format("this test is kept, because `{}` shows that it is about NVIDIA's cards",
                             shown.substr(0, shown.find('\n'))),
                 "The target takes the other path. Check that it works for tensors that are not on the CPU.");
}

void check_nvidia_test(Context& context, Node test) {
  if (!asks_for_cuda(context, test)) return;
  Node whole = test;
  bool negated = test.is(Kind::Comparison) && (operator_of(test) == "!=" || operator_of(test).starts_with("not"));
  for (; whole.parent().is(Kind::Boolean, Kind::Not, Kind::Parenthesized); whole = whole.parent())
    negated ^= whole.parent().is(Kind::Not);
  const Node holder = whole.parent();
  const bool steers = (holder.is(Kind::If, Kind::Elif) && holder.first() == whole) ||
                      (holder.is(Kind::Conditional) && holder.child(1) == whole);
  const Node guarded = !steers || negated             ? test.missing()
                       : holder.is(Kind::Conditional) ? holder.first()
                                                      : holder[Field::Consequence];
  if (places_work(guarded)) return;
  for (const Node region : {holder.is(Kind::Assert) ? holder : whole, guarded}) {
    if (const Node evidence = nvidia_evidence(context, region, region != guarded))
      return keep_test(context, test, evidence, {test, guarded});
  }
  // A tensor is asked where it lies in order to leave early, or to set a flag, and the kernel follows.
  const Node function = test.enclosing(Kind::Function);
  const bool picks_setting = guarded.is(Kind::String) && !names_cuda(guarded) && !names_nccl(guarded);
  if ((guarded && !picks_setting) || test.is(Kind::Call) || !function || places_work(function)) return;
  constexpr uint32_t kLongestFunction = 2000;
  if (function.past() - function.index() > kLongestFunction) return;
  if (const Node evidence = nvidia_evidence(context, function[Field::Body], false))
    return keep_test(context, test, evidence, {test});
  // A function that only answers whether a kernel applies may say so in nothing but its docstring.
  const Node first = function[Field::Body].first();
  const Node answers =
      function.walk().find([](Node node) { return node.is(Kind::Return) && node.first().is(Kind::False); });
  if (answers && is_docstring(first) && is_nvidia_word(first.text()))
    keep_test(context, test, function[Field::Name], {test});
}

// In `a if test else b`, what the test guards comes first.
void check_conditional(Context& context, Node conditional) {
  for (const Node part : conditional.child(1).walk()) check_nvidia_test(context, part);
}

const Check kNvidiaConditionalCheck({Kind::Conditional}, check_conditional);
const Check kNvidiaTestCheck({Kind::Attribute, Kind::Call, Kind::Comparison}, check_nvidia_test, Check::First);

}  // namespace
}  // namespace offramp
