#include <format>

#include "rules/engine/fix.h"
#include "rules/engine/layout.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kLoaderWorkersRule({
    .id = "loader-workers",
    .title = "DataLoader workers are forked on Gaudi",
    .reason = "Intel calls forked workers undefined, and asks for spawned ones. A spawned worker imports the script "
              "again and is sent the dataset by pickle, so the port spawns only where that cannot change what runs.",
    .example = "from torch.utils.data import DataLoader\n\nif __name__ == \"__main__\":\n"
               "    loader = DataLoader(range(8), num_workers=2)\n",
    .source = "gaudi-docs",
});

bool runs_in_workers(Node function) {
  const std::string_view name = function[Field::Name].text();
  return one_of(name, {"__getitem__", "__iter__", "__call__", "__len__"}) || name.contains("collate") ||
         name.contains("transform") || name.contains("worker_init") ||
         function.enclosing(Kind::Class)[Field::Superclasses].text().contains("Dataset");
}

// A spawned worker never runs the `__main__` block, so it lacks what that sets.
bool is_set_only_in_parent(Context& context, Node name) {
  const Scopes& scopes = context.scopes();
  if (scopes.owner(name, name.text()) != context.root()) return false;
  for (const Binding& binding : scopes.bindings(context.root(), name.text())) {
    if (under_main_guard(binding.name) || scopes.scope_of(binding.name) != context.root()) return true;
  }
  return false;
}

void survey_worker_code(Context& context, Node function) {
  if (context.runs_on(Vendor::Gaudi) == nullptr || !runs_in_workers(function)) return;
  if (!context.once([&] { return has_main_guard(context) || context.mentions("global "); })) return;
  const auto unseen = [&](Node name) {
    return name.is(Kind::Identifier) && is_reference(name) && is_set_only_in_parent(context, name);
  };
  if (under_main_guard(function) || function.walk().find(unseen)) context.note("workers need the parent");
}

// Empty if spawning is safe.
std::string_view obstacle(Context& context, Node call) {
  const bool at_import = context.scopes().scope_of(call) == context.root() && !under_main_guard(call);
  if (context.is_notebook()) return "a worker cannot import what a notebook defines";
  if (at_import || works_on_import(context) || (!has_main_guard(context) && context.noted("unguarded script"))) {
    return "the script starts its work outside `if __name__ == \"__main__\":`, so each worker would run it again";
  }
  if (context.noted("workers need the parent")) return "the data code uses names that only the main process sets";
  for (const Node value :
       {argument(call, 0, "dataset"), keyword_value(call, "collate_fn"), keyword_value(call, "worker_init_fn")}) {
    const Node definition = context.names().definition(value.is(Kind::Call) ? callee(value) : value);
    const bool nested = definition && !value.is(Kind::Attribute) &&
                        (definition.enclosing(Kind::Function) || under_main_guard(definition));
    if (nested || context.may_be(value, kLambda))
      return "a lambda, or a local function or class, cannot be sent to a worker";
  }
  return {};
}

void check_loader(Context& context, Node call) {
  if (context.runs_on(Vendor::Gaudi) == nullptr || context.called(call) != "torch.utils.data.DataLoader") return;
  const Node workers = argument(call, 5, "num_workers");
  if (workers.text() == "0" || (!workers && !has_splat(call)) || keyword_value(call, "multiprocessing_context")) return;
  if (context.noted("sets start method") || keeps_original(context, callee(call))) return;
  if (const std::string_view reason = obstacle(context, call); !reason.empty()) {
    return context.report(kLoaderWorkersRule, Level::Review, call,
                          std::format("these workers stay forked, which Gaudi does not support: {}", reason),
                          "Mend that and port again, which spawns them; or load with num_workers=0.");
  }
  Fix fix(context, call);
  fix.replace(callee(call), fix.support("data_loader"));
  fix.commit(kLoaderWorkersRule, "Gaudi does not support forked DataLoader workers");
}

// In a process, the runtime learns this of each file as it is imported.
void count_obstacles(Context& context, Node) {
  if (works_on_import(context) || context.noted("workers need the parent")) context.count("unsafe to spawn");
}

const Check kObstacleCheck({Kind::Module}, count_obstacles, {Destination::Process});
const Survey kWorkerCodeSurvey({Kind::Function}, survey_worker_code);
const Survey kUnguardedSurvey({Kind::Module}, [](Context& context, Node) {
  if (context.runs_on(Vendor::Gaudi) == nullptr || context.is_notebook() || !works_on_import(context)) return;
  for (const Binding& binding : context.scopes().imports()) {
    if (context.is_own(context.names().meaning(binding))) return context.note("unguarded script");
  }
  if (!context.scopes().star_imports().empty()) context.note("unguarded script");
});
const Survey kStartMethodSurvey({Kind::Call}, [](Context& context, Node call) {
  if (callee_name(call) == "set_start_method" && plain_string(argument(call, 0, "method")).value_or("fork") != "fork")
    context.note("sets start method");
});
const Check kLoaderCheck({Kind::Call}, check_loader);

}  // namespace
}  // namespace offramp
