// What raised an exception.

#include <algorithm>
#include <format>

#include "rehearsal/judge.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kCrash({
    .id = "rehearsal-crash",
    .title = "An exception that ended the script",
    .reason = "Nothing after it was rehearsed, and the same exception is likely on the chip.",
    .example = "import torch\ntorch.hpu.empty_cache()\n",
    .source = "offramp",
});
const Rule kMixedDevices({
    .id = "rehearsal-mixed-devices",
    .title = "An operator got tensors from different devices",
    .reason = "The chip refuses them, as a GPU does.",
    .example = "import torch\ntorch.ones(2, device='npu') + torch.ones(2)\n",
    .source = "pytorch",
});
const Rule kCudaUse({
    .id = "rehearsal-cuda-use",
    .title = "CUDA was used",
    .reason = "The targets run a build of torch that has no CUDA.",
    .example = "import torch\ntorch.ones(2).cuda()\n",
    .source = "torch-npu,gaudi-bridge",
});
const Rule kDeviceIndex({
    .id = "rehearsal-device-index",
    .title = "A device that is not there",
    .reason = "Ascend numbers its visible devices from 0. A Gaudi process has one card, and sees it as hpu:0.",
    .example = "import torch\ntorch.ones(2, device='hpu:1')\n",
    .source = "torch-npu,gaudi-bridge",
});
const Rule kForked({
    .id = "rehearsal-fork",
    .title = "A fork after the device was opened",
    .reason = "A forked child cannot use its parent's device. On Gaudi, even forked loader workers are undefined.",
    .example = "import os, torch\ntorch.ones(1, device='npu')\nos.fork()\ntorch.ones(1, device='npu')\n",
    .source = "torch-npu,gaudi-docs",
});
const Rule kMemory({
    .id = "rehearsal-memory",
    .title = "More memory than the chip has",
    .reason = "The estimate counts live tensors only, so the chip needs more still.",
    .example = "import torch\ntorch.empty(2**36, device='npu')\n",
    .source = "offramp",
});
const Rule kNotSimulated({
    .id = "rehearsal-not-simulated",
    .title = "Something that a rehearsal cannot run",
    .reason = "The target has it, but there is no reference for it here, so the code from there on is unproven.",
    .example = "import torch_npu\ntorch_npu.npu_grouped_matmul([], [])\n",
    .source = "offramp",
});

const Rule kNotRestored({
    .id = "rehearsal-not-restored",
    .title = "A file that could not be put back",
    .reason = "It holds the rehearsal's throw-away contents, and the original is in a temporary folder.",
    .example = "# on a disk that fills up\ntorch.save(state, 'checkpoint.pt')\n",
    .source = "offramp",
});

std::string crash_remedy(const Run& run, const Event& crash) {
  for (const Row& row : table("library-switches").rows()) {
    if (row["target"] != run.target.name() || !crash.detail.contains(row["symptom"])) continue;
    return std::format("set {}={}: {}", row.key(), row["value"], row["reason"]);
  }
  const std::string message = lower(crash.detail);
  if (message.contains("cuda") || message.contains("nccl")) {
    return std::format("port this code with `offramp port --to {}`", run.target.name());
  }
  if (crash.subject == "StopIteration" && run.total("batches-reached") > 0) {
    return "--batches ended a loader whose length the script relies on; use --steps instead";
  }
  if (one_of(crash.subject, {"AttributeError", "ImportError", "ModuleNotFoundError"}) &&
      message.contains((*run.target.facts)["package"])) {
    return std::format("{} lacks this name for torch {}; use one that it has", (*run.target.facts)["package"],
                       run.target.torch.text());
  }
  return "see the traceback above, and rehearse again once it is fixed";
}

// Whether a finding of its own already says why this exception was raised.
bool is_explained(const Run& run, const Event& crash) {
  const bool passed_on =
      one_of(crash.subject, {"ProcessRaisedException", "ProcessExitedException", "ChildFailedError"});
  if (passed_on && (run.all("crash").size() > 1 || !run.all("stall").empty())) return true;
  // TensorFlow reports a failed collective where its graph was run, not where it was built.
  const bool of_group = !run.all("rank-lost").empty() || !run.all("collective-mismatch").empty();
  if (crash.subject == "UnknownError" && of_group) return true;
  for (const char* kind : {"mixed-devices", "cuda-use", "device-index", "forked", "out-of-memory", "not-simulated",
                           "no-kernel", "autocast-refused", "collective-mismatch", "rank-lost", "tf-cluster"}) {
    for (const Event& event : run.all(kind)) {
      if (event.path == crash.path && event.line == crash.line) return true;
    }
  }
  return false;
}

}  // namespace

void judge_failures(const Run& run, RunFindings& findings) {
  apply_event_rules(
      run, findings,
      {{"mixed-devices", kMixedDevices, Level::Manual, "{subject}: {detail}", "move every input to the same device"},
       {"device-index", kDeviceIndex, Level::Manual, "{detail}",
        "use an index below device_count(), or simulate more devices with --devices"},
       {"card-index", kDeviceIndex, Level::Manual, "{subject} does not exist: a process has one card, which is hpu:0",
        "write \"hpu\", and choose the card with HLS_MODULE_ID before the first use"},
       {"integer-device", kCudaUse, Level::Manual, "on torch {torch} a bare integer names a CUDA card",
        "write f\"{device}:{{index}}\""},
       {"forked", kForked, Level::Manual, "a forked child used the {subject} that its parent had opened",
        "start the child with the `spawn` method, or fork before the first use of the device"},
       {"forked-loader", kForked, Level::Review, "loader workers were forked after the card was opened",
        "pass multiprocessing_context=\"spawn\" to the DataLoader"},
       {"not-restored", kNotRestored, Level::Manual, "this file could not be put back: {detail}",
        "copy the original from {subject}"},
       {"not-simulated", kNotSimulated, Level::Manual, "{subject} exists on {chip}, but a rehearsal cannot run it",
        "try this call on the chip, and use plain PyTorch in its place to rehearse the rest"}});

  // Scripts probe for these on purpose, and carry on.
  const auto level_of = [&](const Event& event) {
    return run.crashed_at(event) || (run.status != 0 && run.all("crash").empty()) ? Level::Manual : Level::Review;
  };
  for (const Event& event : run.all("cuda-use")) {
    if (level_of(event) == Level::Review && event.path.empty()) continue;
    findings.add(kCudaUse, level_of(event), event, "CUDA was used here, and the target has none" + times(event.count),
                 std::format("port this code with `offramp port --to {}`", run.target.name()));
  }
  for (const Event& event : run.all("out-of-memory")) {
    findings.add(kMemory, level_of(event), event, event.detail + " (an estimate)",
                 "use a smaller batch, mixed precision, activation checkpointing or FSDP");
  }
  for (const Event& crash : run.all("crash")) {
    if (is_explained(run, crash)) continue;
    // A script may run `python -c ...` to see whether it fails.
    const bool is_probe = run.status == 0 && !crash.path.starts_with('/');
    findings.add(kCrash, is_probe ? Level::Review : Level::Manual, crash,
                 crash.subject + (crash.detail.empty() ? "" : ": " + crash.detail), crash_remedy(run, crash));
  }
}

}  // namespace offramp
