#include "rules/scan/limits.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kLibrary({
    .id = "library",
    .title = "What a library needs on the target",
    .reason = "A port does not change installed libraries. Transformers, Accelerate, DeepSpeed, Lightning and vLLM "
              "each choose their own device, and need a certain version or a plug-in to choose this one.",
    .example = "from transformers import Trainer\n",
    .source = "ecosystem",
});

const Table& known_libraries() {
  static const Table& libraries = table("libraries");
  return libraries;
}

const Check kLibraryImportCheck({Kind::Module}, [](Context& context, Node) {
  std::set<std::string_view> seen;
  for (const Binding& binding : context.scopes().imports()) {
    const std::string_view name = context.names().meaning(binding);
    if (known_libraries().find(top_of(name)) == nullptr || context.is_own(name)) continue;
    if (seen.insert(top_of(name)).second) {
      report_limit(context, kLibrary, known_libraries(), top_of(name), statement_of(binding.name));
    }
  }
});

// data/settings.tsv has the same choice as configs make it.
void check_lightning_accelerator(Context& context, Node call) {
  const Node accelerator = keyword_value(call, "accelerator");
  if (!one_of(plain_string(accelerator).value_or(""), {"gpu", "cuda"})) return;
  for (const Row& row : table("settings").rows()) {
    for (const Target* vendor : context.target().vendors()) {
      if (row.key() != "accelerator" || !row.lists("targets", vendor->name())) continue;
      context.report(kLibrary, level_of(row), accelerator,
                     on_chip(*vendor, accelerator.parent().text(), "fails: " + std::string(row["problem"])),
                     std::string(row["remedy"]));
    }
  }
}

const Check kLibraryCallCheck({Kind::Call}, [](Context& context, Node call) {
  const std::string_view name = context.called(call);
  if (known_libraries().find(top_of(name)) == nullptr || context.is_own(name)) return;
  if (name.contains(".")) report_limit(context, kLibrary, known_libraries(), name, call);
  if (top_of(name).contains("lightning")) check_lightning_accelerator(context, call);
});

}  // namespace
}  // namespace offramp
