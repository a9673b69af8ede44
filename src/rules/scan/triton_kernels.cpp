#include <format>

#include "rules/engine/optional_imports.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kTritonKernel({
    .id = "triton-kernel",
    .title = "A Triton kernel, or a launch of one",
    .reason = "Triton compiles for GPUs. Ascend has a fork of its own, for which most kernels need other block sizes; "
              "Gaudi has none. Behind `except ImportError` this is `advice`.",
    .example = "import triton\n\n\n@triton.jit\ndef scale(x):\n    pass\n\n\nscale[(1,)](x)\n",
    .source = "ecosystem",
});

std::string triton_remedy(const Context& context) {
  const std::string plain = "the same computation with PyTorch's operators";
  if (context.targets(Vendor::Ascend))
    return "Install triton-ascend and check the kernel's results, or write " + plain + ".";
  return "Write " + plain +
         (context.targets(Vendor::Gaudi) ? ", under torch.compile." : " for other devices than CUDA.");
}

// The `triton.jit` among a function's decorators.
Node jit_decorator(Context& context, Node function) {
  if (!function.parent().is(Kind::Decorated)) return function.missing();
  for (const Node decorator : function.parent().children()) {
    const Node name = decorator.first().is(Kind::Call) ? callee(decorator.first()) : decorator.first();
    if (decorator.is(Kind::Decorator) && one_of(context.api(name), {"triton.jit", "triton.runtime.jit.jit"}))
      return name;
  }
  return function.missing();
}

const Survey kTritonSurvey({Kind::Function}, [](Context& context, Node function) {
  const Node jit = jit_decorator(context, function);
  if (jit) context.note(has_fallback(context, jit) ? "optional kernel" : "triton kernel", function[Field::Name].text());
});

const Check kTritonDefinitionCheck({Kind::Function}, [](Context& context, Node function) {
  const Node jit = jit_decorator(context, function);
  if (!jit) return;
  const Node name = function[Field::Name];
  context.report(kTritonKernel, has_fallback(context, jit) ? Level::Advice : Level::Manual, name,
                 std::format("`{}` is a Triton kernel", name.text()), triton_remedy(context));
});

// kernel[grid](...), or wrap_triton(kernel)[grid](...)
const Check kTritonLaunchCheck({Kind::Call}, [](Context& context, Node call) {
  if (!callee(call).is(Kind::Subscript)) return;
  Node kernel = callee(call).first();
  if (callee_name(kernel).ends_with("_triton")) kernel = argument(kernel, 0);
  const std::string_view resolved = context.api(kernel);
  if (!context.is_own(resolved)) return;
  const std::string_view name = leaf_of(resolved);
  const bool required = context.noted("triton kernel", name);
  if (!required && !context.noted("optional kernel", name)) return;
  context.report(kTritonKernel, required && !has_fallback(context, kernel) ? Level::Manual : Level::Advice, call,
                 std::format("This launches the Triton kernel `{}`", name), triton_remedy(context));
});

}  // namespace
}  // namespace offramp
