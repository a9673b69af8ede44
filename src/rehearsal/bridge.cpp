// What only the Gaudi bridge asks of a script.
#include <format>

#include "rehearsal/judge.h"

namespace offramp {
namespace {

const Rule kMarkStep({
    .id = "rehearsal-mark-step",
    .title = "A missing mark_step in lazy mode",
    .reason = "Without it, operators pile up into one graph that grows or changes with every step.",
    .example = "loss.backward()\noptimizer.step()\n",
    .source = "gaudi-docs",
});
const Rule kGraphs({
    .id = "rehearsal-changing-graph",
    .title = "A lazy graph that differs from step to step",
    .reason = "Each new graph is compiled.",
    .example = "for depth in range(9):\n    model(x, depth).sum().backward()\n    htcore.mark_step()\n",
    .source = "gaudi-docs",
});
const Rule kCompiler({
    .id = "rehearsal-compiler",
    .title = "A compiler that Gaudi does not have",
    .reason = "Gaudi compiles with hpu_backend, in eager mode, and with that backend's own options only.",
    .example = "model = torch.compile(model.to('hpu'))\n",
    .source = "gaudi-bridge,gaudi-docs",
});
const Rule kBridgeWrapper({
    .id = "rehearsal-bridge-call",
    .title = "A PyTorch call that the Gaudi bridge changes",
    .reason = "The bridge replaces some of torch's functions with ones that take less.",
    .example = "dist.init_process_group()\n",
    .source = "gaudi-bridge,gaudi-docs",
});

// The first step also uploads the model, a loader's last batch is smaller, and so a few graphs are usual.
constexpr int64_t kFewGraphs = 3, kManyGraphs = 8;

void judge_graphs(const Run& run, RunFindings& findings) {
  for (const ProcessLog& process : run.processes) {
    for (const Event& graphs : process.events) {
      if (graphs.kind != "new-graph" || graphs.count <= kFewGraphs) continue;
      for (const Event& marks : process.events) {
        if (marks.kind != "mark-step" || marks.path != graphs.path || marks.line != graphs.line) continue;
        if (graphs.count < kManyGraphs && graphs.count * 2 <= marks.count) continue;
        findings.add(kGraphs, Level::Advice, graphs,
                     std::format("{} different graphs ended here in {} steps", graphs.count, marks.count),
                     "keep shapes and control flow the same in every step");
      }
    }
  }
}

}  // namespace

void judge_bridge(const Run& run, RunFindings& findings) {
  if (run.target.vendor != Vendor::Gaudi) return;
  // With other marks in the loop the graph still ends, later than Intel asks.
  const Level unmarked = run.all("mark-step").empty() ? Level::Manual : Level::Review;
  apply_event_rules(
      run, findings,
      {{"unmarked-step", kMarkStep, unmarked, "no mark_step() follows this {subject} in lazy mode",
        "call htcore.mark_step() directly after it"},
       {"inductor", kCompiler, Level::Manual, "torch.compile uses Inductor, which Gaudi lacks",
        "pass backend=\"hpu_backend\""},
       {"compile-option", kCompiler, Level::Manual, "hpu_backend has no option {subject}", "drop it from options="},
       {"lazy-compile", kCompiler, Level::Manual, "torch.compile does not work in lazy mode",
        "use eager mode (PT_HPU_LAZY_MODE=0), or drop torch.compile"},
       {"torchscript", kCompiler, Level::Review, "Intel does not support TorchScript on Gaudi",
        "use the plain function, or torch.compile with backend=\"hpu_backend\""},
       {"bridge-signature", kBridgeWrapper, Level::Manual, "on Gaudi, {subject} {detail}",
        "name the backend, and pass no arguments of later torch releases"},
       {"bridge-device-id", kBridgeWrapper, Level::Review, "bridge 1.19 refuses device_id; later ones take it",
        "drop device_id"},
       {"device-save", kBridgeWrapper, Level::Review, "saving convolution tensors from the device can fail",
        "save CPU copies of them"}});
  judge_graphs(run, findings);
}

}  // namespace offramp
