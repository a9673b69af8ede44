// CUDA code that fails in silence.
#include <format>

#include "rehearsal/judge.h"
#include "rules/engine/support_module.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kNothingRan({
    .id = "rehearsal-nothing-ran",
    .title = "Nothing ran on the device",
    .reason = "A script that falls back to the CPU ends well and proves nothing.",
    .example = "import torch\ntorch.ones(2, device='cuda' if torch.cuda.is_available() else 'cpu')\n",
    .source = "offramp",
});
const Rule kHostWork({
    .id = "rehearsal-host-work",
    .title = "Work that stayed on the CPU",
    .reason = "A model that was never moved trains without an error, and many times more slowly.",
    .example = "import torch\ntorch.nn.Linear(2, 2)(torch.ones(2)).to('npu')\n",
    .source = "offramp",
});
const Rule kCudaQuery({
    .id = "rehearsal-cuda-query",
    .title = "A test for CUDA, which is always false on the target",
    .reason = "The code behind it is skipped without a word.",
    .example = "import torch\nif torch.cuda.is_available():\n    print('fast path')\n",
    .source = "pytorch",
});
const Rule kCudaPrecision({
    .id = "rehearsal-cuda-amp",
    .title = "CUDA's autocast or scaler, which switches itself off",
    .reason = "Training goes on in another precision than was meant, or without loss scaling.",
    .example = "import torch\nwith torch.autocast('cuda'):\n    torch.ones(2, device='npu')\n",
    .source = "pytorch",
});

void report_nothing_ran(const Run& run, RunFindings& findings) {
  const std::string nothing = std::format("nothing ran on the {} device", run.target.device());
  const std::string port = std::format("port the script with `offramp port --to {}`", run.target.name());
  if (const auto& queries = run.all("cuda-query"); !queries.empty()) {
    findings.add(kNothingRan, Level::Manual, queries.front(),
                 std::format("{}: this line asked for CUDA with {}, and found none", nothing, queries.front().subject),
                 port);
    return;
  }
  Event place;
  for (const char* kind : {"file", "host-backward", "host-work"}) {
    if (!run.all(kind).empty()) place = {.path = run.all(kind).front().path, .line = run.all(kind).front().line};
  }
  if (run.all("process").empty()) {
    findings.add(kNothingRan, Level::Manual, place,
                 nothing + ": the command started no Python that offramp could enter",
                 "use Python 3.9 or later, without -I, -E or -S");
  } else {
    findings.add(kNothingRan, Level::Manual, place, nothing, "move the model and its inputs there, or " + port);
  }
}

}  // namespace

void judge_leftovers(const Run& run, RunFindings& findings) {
  const std::string_view device = run.target.device();
  for (const auto& [kind, name, remedy] :
       {std::tuple("cuda-autocast", "autocast(\"cuda\") has no effect", "autocast"),
        {"cuda-scaler", "this GradScaler is for CUDA and switched itself off", "amp.GradScaler"}}) {
    for (const Event& event : run.all(kind)) {
      findings.add(kCudaPrecision, event.library.empty() ? Level::Manual : Level::Review, event,
                   name + times(event.count), std::format("write torch.{}(\"{}\")", remedy, device));
    }
  }
  if (run.total("operator") + run.total("fallback") + run.total("missing-operator") == 0) {
    if (run.status == 0 && run.all("crash").empty()) report_nothing_ran(run, findings);
    return;
  }

  bool missed_cuda = false;
  for (const Event& query : run.all("cuda-query")) {
    // Portable code asks for each vendor in turn.
    const std::string nearby = findings.lines_around(query, 6);
    if (is_support_module(query.path) || nearby.contains(std::format("{}.is_available", device))) continue;
    missed_cuda = true;
    findings.add(kCudaQuery, Level::Review, query, query.subject + " finds no CUDA here" + times(query.count),
                 std::format("ask torch.{}, if the code behind it is meant for any accelerator", device));
  }
  // A model may be on the CPU on purpose, as a reference. It is not if the script wanted CUDA, or trains nothing else.
  const bool all_on_host = run.total("host-step") > 0 && run.total("host-step") == run.total("steps");
  const Level level = missed_cuda || all_on_host ? Level::Manual : Level::Review;
  const std::string remedy = std::format("move the model and its inputs with .to(\"{}\")", device);
  for (const Event& event : run.all("host-work")) {
    findings.add(kHostWork, level, event, event.subject + " ran on the CPU" + times(event.count), remedy);
  }
  for (const Event& event : run.all("host-step")) {
    findings.add(kHostWork, level, event, "this optimizer trains weights on the CPU" + times(event.count), remedy);
  }
}

}  // namespace offramp
