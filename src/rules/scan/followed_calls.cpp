#include <format>

#include "rules/engine/optional_imports.h"
#include "rules/scan/beyond_python.h"
#include "rules/scan/package_graph.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kReachesBlocker({
    .id = "reaches-blocker",
    .title = "A call that can reach CUDA code in an installed package",
    .reason = "`--follow PACKAGE` scans that package and follows its calls. A chain without any condition is `manual`; "
              "one that the package may avoid is `review`. Calls through registries and callbacks are not seen.",
    .source = "offramp",
});

const PackageGraph* followed_packages(const Context& context) {
  const BeyondPython* beyond = context.project().options.beyond;
  return beyond != nullptr ? beyond->followed.get() : nullptr;
}

void report_reach(Context& context, Node at, const std::optional<PackageGraph::Reach>& reach) {
  if (!reach) return;
  const Finding& blocker = *reach->blocker;
  const Level level = has_fallback(context, at) ? Level::Advice : reach->always ? Level::Manual : Level::Review;
  context.report(kReachesBlocker, level, at,
                 std::format("This {} {}:{} through {}: `{}`", reach->always ? "reaches" : "can reach", blocker.path,
                             blocker.line, join(reach->chain, " -> "), trim(blocker.snippet)),
                 blocker.level == Level::Auto
                     ? "Port a copy of that package as well, or start the script with `offramp run`."
                     : "Avoid this path, or change the package: " + blocker.remedy);
}

const Check kFollowedCallCheck({Kind::Call, Kind::Class}, [](Context& context, Node node) {
  const PackageGraph* graph = followed_packages(context);
  if (graph == nullptr) return;
  if (node.is(Kind::Call)) return report_reach(context, node, graph->from_call(context.called(node)));
  for (const Node base : node[Field::Superclasses].children()) {
    report_reach(context, base, graph->from_call(context.api(base)));
  }
});

const Check kFollowedImportCheck({Kind::Module}, [](Context& context, Node) {
  const PackageGraph* graph = followed_packages(context);
  if (graph == nullptr) return;
  for (const Binding& binding : context.scopes().imports()) {
    report_reach(context, statement_of(binding.name), graph->from_import(imported_name(binding.value).loaded));
  }
});

}  // namespace
}  // namespace offramp
