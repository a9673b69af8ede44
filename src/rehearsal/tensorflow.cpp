// What the stand-ins for Huawei's TensorFlow adapters saw.

#include <algorithm>
#include <format>
#include <set>

#include "rehearsal/judge.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kAdapterOrder({
    .id = "rehearsal-tf-late-open",
    .title = "The NPU was opened too late, or used too early",
    .reason = "Opening it replaces TensorFlow's context and reads the options, and collectives do nothing until then.",
    .example = "import npu_device\nimport tensorflow as tf\nscale = tf.constant(2.0)\nnpu_device.open().as_default()\n",
    .source = "tf-adapter",
});
const Rule kNoBroadcast({
    .id = "rehearsal-tf-no-broadcast",
    .title = "Ranks that do not start from the same weights",
    .reason = "Each then trains a different model. Huawei's broadcast callback for TensorFlow 2 does nothing.",
    .example = "model.fit(batches, callbacks=npu_callbacks_append())\n",
    .source = "tf-adapter",
});
const Rule kDrift({
    .id = "rehearsal-tf-drift",
    .title = "Ranks whose gradients are not combined as they should be",
    .reason = "Without an all-reduce their weights drift apart, and with the same data they gain nothing.",
    .example = "npu.distribute.broadcast(model.variables)\nmodel.fit(batches.shard(size, rank))\n",
    .source = "tf-adapter",
});
const Rule kWrongLoopSize({
    .id = "rehearsal-tf-loop-size",
    .title = "A loop whose steps are not the loop size",
    .reason = "The NPU feeds a loop as many batches as the loop size says, so it hangs or skips data.",
    .example = "npu.set_npu_loop_size(100)\ntrain_loop(batches, tf.constant(30))\n",
    .source = "tf-adapter",
});
const Rule kShortBatch({
    .id = "rehearsal-tf-short-batch",
    .title = "A short last batch",
    .reason = "The NPU then compiles the step for shapes that change, which is slow.",
    .example = "model.fit(tf.data.Dataset.range(10).batch(4))\n",
    .source = "tf-adapter",
});
const Rule kTracedDtype({
    .id = "rehearsal-tf-dtype",
    .title = "A float64 or complex tensor in a traced graph",
    .reason = "The NPU has neither.",
    .example = "tf.function(tf.square)(tf.ones(2, tf.float64))\n",
    .source = "tf-adapter",
});
const Rule kOwnCluster({
    .id = "rehearsal-tf-cluster",
    .title = "A cluster of TensorFlow's own",
    .reason = "NPUs meet through HCCL. A rehearsal refuses such a cluster, since it would contact other machines.",
    .example = "strategy = tf.distribute.MultiWorkerMirroredStrategy()\n",
    .source = "tf-adapter",
});

// The first of these fingerprints that another rank's, for the same job and session, disagrees with; or null.
const Event* first_disagreement(const std::vector<Event>& fingerprints) {
  std::map<std::string_view, std::string_view> by_job;
  for (const Event& event : fingerprints) {
    if (by_job.try_emplace(event.detail, event.subject).first->second != event.subject) return &event;
  }
  return nullptr;
}

void judge_weights(const Run& run, RunFindings& findings) {
  const auto& last = run.all("tf-last-weights");
  if (last.empty() || run.status != 0) return;
  constexpr const char* kBroadcast = "port with --distributed, or broadcast the variables before the first step";
  const Event* start = first_disagreement(run.all("tf-first-weights"));
  const Event* end = first_disagreement(last);
  const auto& reductions = run.all("tf-allreduce");
  if (run.all("tf-broadcast").empty()) {
    findings.add(kNoBroadcast, start != nullptr || end != nullptr ? Level::Manual : Level::Review, last.front(),
                 start != nullptr || end != nullptr ? "nothing is broadcast, and the ranks' weights differ"
                                                    : "nothing is broadcast, so only their seeds keep the ranks alike",
                 kBroadcast);
  } else if (start != nullptr) {
    findings.add(kNoBroadcast, end != nullptr ? Level::Manual : Level::Review, *start,
                 "the ranks take their first step from different weights", kBroadcast);
  }
  if (end != nullptr && start == nullptr) {
    findings.add(kDrift, Level::Manual, *end, "the ranks end with different weights",
                 "pass every gradient through all_reduce, or port with --distributed");
  } else if (reductions.empty()) {
    findings.add(kDrift, Level::Manual, last.front(), "the ranks never combine their gradients",
                 "port with --distributed");
  } else if (std::ranges::all_of(reductions, [](const Event& event) { return event.subject == "alike"; })) {
    findings.add(kDrift, Level::Review, reductions.front(),
                 "every rank has the same gradients, so all see the same data", "shard the dataset by rank");
  }
}

}  // namespace

void judge_tensorflow(const Run& run, RunFindings& findings) {
  constexpr const char* kOpenFirst = "call npu_device.open().as_default() before the other imports";
  apply_event_rules(
      run, findings,
      {{"tf-late-open", kAdapterOrder, Level::Manual, "TensorFlow had made tensors before the NPU was opened",
        kOpenFirst},
       {"tf-early-call", kAdapterOrder, Level::Manual, "{subject} does nothing before as_default()", kOpenFirst},
       {"tf-late-option", kAdapterOrder, Level::Manual, "{subject} is set after open(), which has read the options",
        "set it before npu_device.open()"},
       {"tf-wrapped-twice", kDrift, Level::Manual, "this optimizer already reduces its gradients", "wrap it once"},
       {"tf-loop-size", kWrongLoopSize, Level::Manual,
        "this loop took {subject} batches, and the loop size is {detail}",
        "call npu_device.set_npu_loop_size({subject}) before it"},
       {"tf-short-batch", kShortBatch, Level::Advice, "a batch of {subject} follows batches of {detail}",
        "if these batches train, pass drop_remainder=True"},
       {"tf-dtype", kTracedDtype, Level::Manual, "the graph computes in {subject}, which {chip} lacks",
        "use float32, or do this in the input pipeline"},
       {"tf-scalar-dtype", kTracedDtype, Level::Review, "the graph computes a scalar in {subject}, which {chip} lacks",
        "cast its inputs to float32"},
       {"tf-cluster", kOwnCluster, Level::Manual, "this starts or joins a TensorFlow cluster",
        "port the script, and start it with `offramp launch`"}});
  judge_weights(run, findings);
}

void summarise_tensorflow(const Run& run, Report& report) {
  if (run.all("tensorflow").empty() || !run.all("peak").empty()) return;
  const std::string& release = run.all("tensorflow").front().subject;
  report.summary.emplace_back("tensorflow", release);
  const auto& last = run.all("tf-last-weights");
  if (!last.empty() && run.status == 0 && first_disagreement(last) == nullptr && last.front().count > 1) {
    const auto& first = run.all("tf-first-weights");
    report.notes.push_back(
        std::format("{} {} with the same weights.", counted(last.front().count, "rank"),
                    !first.empty() && first_disagreement(first) == nullptr ? "start and end" : "end"));
  }
  report.notes.push_back(std::format(
      "TensorFlow {} ran on the CPU. That cannot show the NPU's operator coverage, reduced precision, saturation, "
      "dropout and GELU values, memory or speed{}.",
      release,
      release.starts_with("2.6.") ? "" : "; and it accepts APIs that 2.6.5 lacks, which `offramp scan` finds"));
}

}  // namespace offramp
