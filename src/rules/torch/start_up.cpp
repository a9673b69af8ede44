#include <format>

#include "rules/engine/fix.h"
#include "rules/engine/imports.h"
#include "rules/engine/layout.h"
#include "targets/cuda_api.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kStartUpRule({
    .id = "start-up",
    .title = "The target needs something done when a process starts",
    .reason = "torch.accelerator finds the device only once the vendor's package is imported. An Ascend 910 compiles "
              "each operator on first use unless told to take the prebuilt ones, in every process. Gaudi's bridge "
              "reads PT_HPU_LAZY_MODE once, when it is imported.",
    .example = "import torch\n\ndevice = torch.accelerator.current_accelerator()\n",
    .source = "torch-npu,cann,gaudi-bridge",
});

constexpr std::string_view kLazyVariable = "PT_HPU_LAZY_MODE";

bool compiles_just_in_time(Context& context) {
  const Target* ascend = context.runs_on(Vendor::Ascend);
  return ascend != nullptr && (*ascend->chip)["jit_compile"] == "yes";
}

// Whether the file, or a module of the project that it imports, imports torch.
bool starts_torch(Context& context) {
  if (imports_torch_itself(context)) return true;
  for (const Binding& binding : context.scopes().imports()) {
    const std::string_view name = context.keep(imported_name(binding.value).loaded);
    if (context.is_own(name) &&
        (context.noted("imports torch", leaf_of(name)) || context.noted("imports torch", leaf_of(owner_of(name)))))
      return true;
  }
  return false;
}

std::string prebuilt_kernels(Context& context, Fix& fix) {
  if (context.targets(Vendor::Portable)) return fix.support("use_prebuilt_kernels") + "()";
  return fix.spell("torch_npu.npu.set_compile_mode") + "(jit_compile=False)";
}

bool sets_compile_mode(Node statement) {
  return one_of(callee_name(statement.first()), {"set_compile_mode", "use_prebuilt_kernels"});
}

constexpr const char* kJitMessage =
    "this chip compiles each operator on first use, unless the process asks for prebuilt ones";

void set_compile_mode_on_entry(Context& context, Node root) {
  if (root.children().find(sets_compile_mode)) return;
  const Node first = first_after_imports(context, root);
  if (!first) return;
  Fix fix(context, first);
  const std::string call = prebuilt_kernels(context, fix);
  first.previous() ? fix.insert_after(first.previous(), call) : fix.insert_before(first, call);
  fix.commit(kStartUpRule, kJitMessage);
}

void set_gaudi_mode(Context& context, Node root) {
  const bool lazy = context.target().mode == Mode::Lazy;
  const Node first = first_statement(root);
  if (!first || (!lazy && !has_quirk(*context.runs_on(Vendor::Gaudi), "lazy_by_default"))) return;
  const Node named = root.walk().find([](Node node) { return plain_string(node) == kLazyVariable; });
  if (named) {
    const auto value = plain_string(named.parent().parent().last());
    if (!is_store(named.parent()) || !value || value == (lazy ? "1" : "0")) return;
    return context.report(kStartUpRule, Level::Manual, named, "this sets the other mode than the port is for",
                          "Change the value, or port with the matching `--mode`.");
  }
  Fix fix(context, first);
  fix.stand_alone();
  const std::string setting =
      std::format("os.environ[{}] = {}", fix.quoted(kLazyVariable), fix.quoted(lazy ? "1" : "0"));
  const bool has_os = first.text() == "import os";
  fix.insert_first(has_os ? first : first.missing(), has_os ? setting : "import os\n" + setting);
  fix.commit(kStartUpRule, "Gaudi's mode must be set before torch is imported");
}

void check_entry_script(Context& context, Node root) {
  const Target* gaudi = context.runs_on(Vendor::Gaudi);
  const bool sets_mode = gaudi != nullptr && (gaudi->mode == Mode::Lazy || has_quirk(*gaudi, "lazy_by_default"));
  if ((!sets_mode && !compiles_just_in_time(context)) || module_leaf(context.path()) == "setup") return;
  if (!is_entry_script(context) || !starts_torch(context)) return;
  if (compiles_just_in_time(context)) set_compile_mode_on_entry(context, root);
  if (sets_mode) set_gaudi_mode(context, root);
}

void check_worker(Context& context, Node function) {
  if (!compiles_just_in_time(context) || !context.scopes().scope_of(function).is(Kind::Module, Kind::Class)) return;
  if (!context.noted("spawned", function[Field::Name].text())) return;
  const Node body = function[Field::Body];
  Node first = is_docstring(body.first()) ? body.first().next() : body.first();
  while (first.is(Kind::Global, Kind::Nonlocal)) first = first.next();
  if (!first || body.children().find(sets_compile_mode)) return;
  Fix fix(context, first);
  fix.insert_before(first, prebuilt_kernels(context, fix));
  fix.commit(kStartUpRule, kJitMessage);
}

void check_accelerator(Context& context, Node attribute) {
  if (last_name(attribute) != "accelerator" && attribute.is(Kind::Attribute)) return;
  if (!is_under(context.api(attribute), "torch.accelerator") || has_vendor_import(context, attribute)) return;
  // `import torch` loads the package by itself, unless that is switched off; a script need not depend on that.
  if (!context.once([&] { return is_entry_script(context); }) || !context.needs().vendor_users.empty()) return;
  Fix fix(context, attribute);
  if (context.targets(Vendor::Portable)) fix.support("accelerator");
  fix.commit(kStartUpRule, "torch.accelerator finds the target only once its package is imported");
}

const Survey kTorchImportSurvey({Kind::Module}, [](Context& context, Node) {
  if (imports_torch_itself(context)) context.note("imports torch", module_leaf(context.path()));
});
const Survey kSpawnSurvey({Kind::Call}, [](Context& context, Node call) {
  if (context.called(call) != "torch.multiprocessing.spawn") return;
  Node worker = argument(call, 0, "fn");
  if (callee_name(worker) == "partial") worker = argument(worker, 0);
  const std::string_view name = context.api(worker);
  context.note("spawned", name.empty() ? last_name(worker) : leaf_of(name));
});
const Check kEntryCheck({Kind::Module}, check_entry_script, {Destination::File});
const Check kWorkerCheck({Kind::Function}, check_worker, {Destination::File});
const Check kAcceleratorCheck({Kind::Attribute, Kind::Identifier}, check_accelerator, {Destination::File});

}  // namespace
}  // namespace offramp
