// Operators, dtypes and layouts that the chip lacks or treats differently.
#include "rehearsal/judge.h"

namespace offramp {
namespace {

const Rule kMissingOperator({
    .id = "rehearsal-missing-operator",
    .title = "An operator that the chip cannot run",
    .reason = "It has no kernel there and cannot fall back to the host, so it raises.",
    .example = "import torch\ntorch.eye(2, device='npu').to_sparse().sum()\n",
    .source = "op-plugin,gaudi-bridge",
});
const Rule kMissingDtype({
    .id = "rehearsal-missing-dtype",
    .title = "A dtype that the chip lacks",
    .reason = "Gaudi has no complex tensors, and Ascend 910 has no bfloat16.",
    .example = "import torch\ntorch.ones(2, dtype=torch.complex64, device='hpu')\n",
    .source = "torch-npu,gaudi-bridge",
});
const Rule kUnlisted({
    .id = "rehearsal-unlisted",
    .title = "A use that Huawei's list of supported APIs leaves out",
    .reason = "The list shows what was tested, so the call may work, fall back or raise.",
    .example = "import torch\ntorch.ones(2, dtype=torch.float64, device='npu').repeat_interleave(2)\n",
    .source = "torch-npu",
});
const Rule kChannelsLast({
    .id = "rehearsal-channels-last",
    .title = "The channels_last layout on Ascend",
    .reason = "torch_npu chooses its own layouts, and raises when asked for this one.",
    .example = "import torch\ntorch.ones(1, 2, 3, 3).to('npu', memory_format=torch.channels_last)\n",
    .source = "torch-npu",
});
const Rule kPrecision({
    .id = "rehearsal-precision",
    .title = "Numbers that the chip computes differently",
    .reason = "The chips narrow some dtypes and approximate some functions, with at most one warning.",
    .example = "import torch\ntorch.ones(2, device='npu').double()\n",
    .source = "torch-npu,gaudi-bridge",
});
const Rule kFallback({
    .id = "rehearsal-fallback",
    .title = "An operator that falls back to the host",
    .reason = "Its inputs are copied to the CPU and its results back, and the device waits meanwhile.",
    .example = "import torch\ntorch.ones(2, device='npu').lgamma()\n",
    .source = "op-plugin,gaudi-bridge",
});

}  // namespace

void judge_operators(const Run& run, RunFindings& findings) {
  constexpr const char* kAvoid = "use other operators, or run this one on CPU tensors";
  constexpr const char* kScaler = "torch/amp/grad_scaler.py";  // it inverts a power of two in float64
  apply_event_rules(
      run, findings,
      {{"missing-operator", kMissingOperator, Level::Manual, "{subject} needs {detail}, which {chip} lacks", kAvoid},
       {"no-kernel", kMissingOperator, Level::Manual, "{subject} has a kernel neither on {chip} nor on the CPU",
        "use other operators"},
       {"sparse", kMissingOperator, Level::Manual, "{chip} cannot run {subject} with sparse tensors",
        "use dense tensors, such as Embedding(sparse=False), or keep the sparse ones on the CPU"},
       {"autocast-refused", kMissingOperator, Level::Manual, "{subject} is refused under autocast",
        "use the form with logits, or switch autocast off around it"},
       {"missing-dtype", kMissingDtype, Level::Manual, "{chip} has no {subject} tensors",
        "use a dtype that it has, or do this part on the CPU"},
       {"unlisted-dtype", kUnlisted, Level::Review, "{subject} is not listed for {detail} on Ascend",
        "use float32, or compute this on the CPU"},
       {"unlisted-operator", kUnlisted, Level::Review, "{subject} is not listed for torch {torch} on Ascend",
        "try it on the chip, or use a later release"},
       {"channels-last", kChannelsLast, Level::Manual, "{subject} raises on Ascend when asked for channels_last",
        "drop the memory_format argument"},
       {"float64-cast", kPrecision, Level::Review, "this cast to float64 gives float32 on Ascend",
        "compute on the CPU where float64 matters", kScaler},
       {"float64-stored", kPrecision, Level::Review, "float64 is stored and computed as float32 on Gaudi",
        "compute on the CPU where float64 matters", kScaler},
       {"int64-overflow", kPrecision, Level::Manual, "an int64 result of {subject} does not fit the int32 of lazy mode",
        "set PT_ENABLE_INT64_SUPPORT=1, or use eager mode"},
       {"gelu", kPrecision, Level::Review, "Gaudi computes gelu by the tanh approximation, whatever is asked for",
        "set PT_HPU_FORCE_TANH_FOR_GELU=0 to keep the exact form"},
       {"fused-scaling", kPrecision, Level::Manual, "AdamW(fused=True) ignores the GradScaler's scale and overflows",
        "drop fused=True"}});

  for (const Event& event : run.all("fallback")) {
    const std::string part = event.detail == event.subject ? "" : " (its " + event.detail + ")";
    findings.add(kFallback, Level::Advice, event, event.subject + part + " falls back to the host" + times(event.count),
                 "keep it out of the training step, or use operators that the chip has");
  }
}

}  // namespace offramp
