// The Python side of CUDA extensions: where they are built, and the calls that reach them.

#include <algorithm>
#include <format>

#include "rules/engine/optional_imports.h"
#include "rules/scan/beyond_python.h"
#include "rules/scan/kernels.h"
#include "util/text.h"

namespace offramp {

const Rule kCudaExtension({
    .id = "cuda-extension",
    .title = "A CUDA extension is built here",
    .reason = "`CUDAExtension`, and `load` or `load_inline` with CUDA sources, need nvcc and make code for NVIDIA's "
              "GPUs. An extension with only C++ sources is not reported.",
    .example = "from torch.utils.cpp_extension import load\n\nops = load(\"ops\", [\"ops.cpp\", \"scale.cu\"])\n",
    .source = "pytorch",
});

const Rule kKernelCall({
    .id = "kernel-call",
    .title = "A call into a CUDA extension",
    .reason = "This is where a port must put something else. Calls are matched through the extension's module, or by "
              "the names that `PYBIND11_MODULE` and `TORCH_LIBRARY` bind.",
    .example = "from torch.utils.cpp_extension import load\n\nops = load(\"ops\", [\"scale.cu\"])\nops.scale(x)\n",
    .source = "pytorch",
});

namespace {

constexpr std::string_view kExtensionModule = "torch.utils.cpp_extension";
constexpr std::string_view kExtensionNote = "cuda extension";

// Whether a string in `expression`, or in what its variables were given, names a .cu file.
bool names_cuda_source(Context& context, Node expression, int& steps) {
  for (const Node part : expression.walk()) {
    if (--steps < 0) return false;
    if (part.is(Kind::String) && string_body(part).ends_with(".cu")) return true;
    if (!part.is(Kind::Identifier) || !is_reference(part)) continue;
    for (const Binding* binding : context.scopes().reaching(part)) {
      const Node given = binding->how == Binding::Assigned ? binding->value : binding->name.parent().last();
      if (binding->how != Binding::Imported && given.end() <= part.begin() &&
          names_cuda_source(context, given, steps)) {
        return true;
      }
    }
  }
  return false;
}

// setup.py often picks the class first: `extension = CUDAExtension if cuda else CppExtension`.
bool may_be_cuda_extension(Context& context, Node called) {
  const auto is_it = [&](Node part) { return context.api(part) == "torch.utils.cpp_extension.CUDAExtension"; };
  if (is_it(called)) return true;
  if (!called.is(Kind::Identifier)) return false;
  const auto bindings = context.scopes().reaching(called);
  return std::ranges::any_of(bindings, [&](const Binding* binding) {
    return binding->how == Binding::Assigned && !binding->value.is(Kind::Call, Kind::List) &&
           binding->value.walk().find(is_it);
  });
}

// The function by which `call` builds CUDA code; empty if it does not.
std::string_view cuda_builder(Context& context, Node call) {
  if (!call.is(Kind::Call) || !context.once([&] { return context.mentions("cpp_extension"); })) return {};
  if (may_be_cuda_extension(context, callee(call))) return "CUDAExtension";
  const std::string_view name = context.called(call);
  if (owner_of(name) != kExtensionModule || !one_of(leaf_of(name), {"load", "load_inline"})) return {};
  const auto is_given = [](Node value) {
    return value && !one_of(value.text(), {"None", "False", "[]", "\"\"", "''", "[\"\"]", "['']"});
  };
  int steps = 400;
  const bool has_cuda = leaf_of(name) == "load" ? names_cuda_source(context, argument(call, 1, "sources"), steps) ||
                                                      is_given(keyword_value(call, "extra_cuda_cflags"))
                                                : is_given(argument(call, 2, "cuda_sources"));
  return has_cuda || keyword_value(call, "with_cuda").is(Kind::True) ? leaf_of(name) : "";
}

const Survey kExtensionSurvey({Kind::Call}, [](Context& context, Node call) {
  const std::string_view builder = cuda_builder(context, call);
  if (builder.empty()) return;
  if (builder == "CUDAExtension") {
    if (const auto name = plain_string(argument(call, 0, "name"))) context.note(kExtensionNote, leaf_of(*name));
  } else if (call.parent().is(Kind::Assignment) && context.scopes().scope_of(call).is(Kind::Module)) {
    context.note(kExtensionNote, std::format("{}.{}", module_leaf(context.path()), call.parent().first().text()));
  }
});

const Check kExtensionCheck({Kind::Call}, [](Context& context, Node call) {
  const std::string_view builder = cuda_builder(context, call);
  if (builder.empty()) return;
  const auto name = plain_string(argument(call, 0, "name"));
  context.report(
      kCudaExtension, has_fallback(context, call) ? Level::Advice : Level::Manual, call,
      std::format("`{}` builds {} from CUDA sources", builder, name ? std::format("`{}`", *name) : "an extension"),
      kernel_remedy(context.target()));
});

// Whether `module`, a resolved name, is an extension that some file of the project builds.
bool is_built_extension(Context& context, std::string_view module) {
  if (module.empty() || module.ends_with(')') || is_under(module, "torch") || module.starts_with('<')) return false;
  if (context.is_own(module) && module.contains(".") &&
      context.noted(kExtensionNote, std::format("{}.{}", leaf_of(owner_of(module)), leaf_of(module)))) {
    return true;
  }
  // Many libraries have a `_C`, so a dotted name must be the project's.
  const bool may_be_ours = !module.contains(".") || context.is_own(module) || context.is_own(owner_of(module));
  return may_be_ours && !context.project().modules.has_module(leaf_of(module)) &&
         context.noted(kExtensionNote, leaf_of(module));
}

// The `load(...)` that made `object`, directly or in a function of this file.
Node loading_call(Context& context, Node object, int depth = 0) {
  if (!cuda_builder(context, object).empty()) return object;
  std::vector<const Binding*> bindings;
  if (object.is(Kind::Identifier)) bindings = context.scopes().reaching(object);
  if (const Node holder =
          object.is(Kind::Attribute) ? context.scopes().class_of_self(object.first()) : object.missing()) {
    bindings = context.scopes().fields(holder, last_name(object));
  }
  for (const Binding* binding : bindings) {
    if (binding->how != Binding::Assigned || depth > 1) continue;
    if (const Node call = loading_call(context, binding->value, depth + 1)) return call;
  }
  const Node maker = object.is(Kind::Call) ? context.names().definition(callee(object)) : object.missing();
  constexpr uint32_t kLargestLoader = 1000;  // nodes
  if (!maker.is(Kind::Function) || maker.past() - maker.index() > kLargestLoader) return object.missing();
  return maker.walk().find([&](Node part) { return !cuda_builder(context, part).empty(); });
}

void check_kernel_call(Context& context, Node call) {
  const BeyondPython* beyond = context.project().options.beyond;
  std::string_view name = context.called(call);
  if (name.ends_with(".default")) name = owner_of(name);
  if (name.starts_with("builtins.") ||
      (is_under(name, "torch") && !name.starts_with("torch.ops.") && !name.contains("(")))
    return;
  const bool is_operator = name.starts_with("torch.ops.");
  const std::string_view function = name.empty() ? callee_name(call) : leaf_of(name);
  const std::string* place = beyond != nullptr ? beyond->cuda_binding(is_operator ? name : function) : nullptr;
  if (beyond != nullptr && beyond->binds_host_code(is_operator ? name : function)) return;
  const std::string_view owner = owner_of(name);

  Node loaded = call.missing();
  if (context.once([&] { return context.mentions("cpp_extension"); })) loaded = loading_call(context, receiver(call));
  // A bound name on what a helper of the project returns, such as `get_plugin(...).scale(x)`.
  const bool from_helper = place != nullptr && owner.ends_with("()") && context.is_own(owner) &&
                           lower(leaf_of(owner)) == leaf_of(owner) &&
                           !one_of(function, {"forward", "backward", "step"}) && !context.noted("own method", function);
  // A bound name in a module that has no Python source, where the build names the extension indirectly.
  const bool from_binary = place != nullptr && !owner.empty() && !owner.ends_with(')') && !owner.starts_with('<') &&
                           (has_word(leaf_of(owner), "cuda") || leaf_of(owner).starts_with('_')) &&
                           !context.project().modules.has_module(leaf_of(owner)) &&
                           (!owner.contains(".") || context.is_own(owner));
  if (is_operator ? place == nullptr : !loaded && !from_helper && !from_binary && !is_built_extension(context, owner))
    return;

  const bool optional = has_fallback(context, call) || (loaded && has_fallback(context, loaded));
  const std::string where = place != nullptr && !place->empty() ? std::format(", bound at {}", *place)
                            : loaded
                                ? std::format(", built on line {}", context.recorder().lines().line(loaded.begin()))
                                : "";
  context.report(kKernelCall, optional ? Level::Advice : Level::Manual, call,
                 std::format("`{}` calls into a CUDA extension{}{}", function, where,
                             optional ? "; it is optional here, so check what runs without it" : ""),
                 kernel_remedy(context.target()));
}

const Check kKernelCallCheck({Kind::Call}, check_kernel_call);

}  // namespace
}  // namespace offramp
