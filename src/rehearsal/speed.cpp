// What makes the chip wait or compile again.

#include <algorithm>
#include <format>
#include <set>

#include "rehearsal/judge.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kSync({
    .id = "rehearsal-sync",
    .title = "A wait for the device in every step",
    .reason = "The host cannot queue more work until the value arrives.",
    .example = "for batch in loader:\n    loss = step(batch)\n    total += loss.item()\n",
    .source = "pytorch",
});
const Rule kShapes({
    .id = "rehearsal-changing-shapes",
    .title = "Shapes that keep changing",
    .reason = "Each new shape can cost a compilation.",
    .example = "for length in lengths:\n    model(torch.ones(length, 8, device='hpu')).sum().backward()\n",
    .source = "cann,gaudi-docs",
});
const Rule kJitCompile({
    .id = "rehearsal-jit-compile",
    .title = "Operators are compiled just in time",
    .reason = "Ascend 910 does so unless each process turns it off, and every new shape then takes seconds.",
    .example = "import torch_npu\ntorch_npu.npu.set_compile_mode(jit_compile=True)\n",
    .source = "cann",
});

// A loader's last batch gives a second shape, and validation a third and a fourth.
constexpr size_t kSteadyTicks = 3, kSteadyShapesOfOneLayer = 4;

class ShapeHistory {
 public:
  // `shapes` is "2,3;3".
  void add(const Event& event, std::string_view shapes) {
    if (count_++ == 0) first_ = &event;
    ticks_.insert(event.first_tick);
    const auto inputs = split(shapes, ';');
    ranges_.resize(std::max(ranges_.size(), inputs.size()));
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto sizes = split(inputs[i], ',');
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        const auto size = leading_number<int64_t>(sizes[axis]);
        if (axis == ranges_[i].size()) ranges_[i].emplace_back(size, size);
        auto& [least, most] = ranges_[i][axis];
        least = std::min(least, size);
        most = std::max(most, size);
      }
    }
  }

  [[nodiscard]] bool keeps_changing(bool one_layer) const {
    return ticks_.size() > kSteadyTicks || (one_layer && count_ > kSteadyShapesOfOneLayer);
  }
  [[nodiscard]] const Event& first() const { return *first_; }

  [[nodiscard]] std::string describe() const {
    std::vector<std::string> inputs;
    for (const auto& input : ranges_) {
      std::vector<std::string> axes;
      for (const auto& [least, most] : input) {
        axes.push_back(least == most ? std::to_string(least) : std::format("{}..{}", least, most));
      }
      inputs.push_back("[" + join(axes, ", ") + "]");
    }
    return std::format("{} met {} different shapes: {}", first_->subject, count_, join(inputs, " and "));
  }

 private:
  const Event* first_ = nullptr;
  size_t count_ = 0;
  std::set<int64_t> ticks_;
  std::vector<std::vector<std::pair<int64_t, int64_t>>> ranges_;
};

void judge_shapes(const Run& run, RunFindings& findings) {
  std::set<std::pair<std::string_view, int>> reported;
  for (const ProcessLog& process : run.processes) {
    using Text = std::string_view;
    std::map<std::tuple<Text, int, Text, Text, Text, Text>, ShapeHistory> sites;
    for (const Event& event : process.events) {
      const auto parts = split(event.detail, '/');  // grad mode, weight, shapes
      if (event.kind != "shape" || parts.size() != 3) continue;
      // Module.to visits weights of every shape.
      if (event.library.starts_with("torch/nn/modules/module.py")) continue;
      sites[{event.path, event.line, event.library, event.subject, parts[0], parts[1]}].add(event, parts[2]);
    }
    for (const auto& [site, history] : sites) {
      const Event& first = history.first();
      if (!history.keeps_changing(std::get<5>(site) != "0") || !reported.emplace(first.path, first.line).second)
        continue;
      findings.add(kShapes, Level::Advice, first, history.describe(),
                   "pad or bucket the inputs to a few sizes, as each new shape may compile a new graph");
    }
  }
}

std::string_view as_written(std::string_view name) {
  if (name == "is_nonzero") return "testing a tensor's truth";
  return one_of(name, {"to", "copy_"}) ? "a copy to the CPU" : name;
}

void judge_syncs(const Run& run, RunFindings& findings) {
  std::set<std::tuple<std::string_view, int, std::string_view>> reported;
  for (const ProcessLog& process : run.processes) {
    for (const Event& sync : process.events) {
      if (sync.kind != "sync" || sync.ticks < 2 || sync.ticks * 2 < run.steps()) continue;
      if (!reported.emplace(sync.path, sync.line, sync.subject).second) continue;
      findings.add(kSync, Level::Advice, sync,
                   std::format("{} makes the host sync with the device, {:.3g} per step{}", as_written(sync.subject),
                               static_cast<double>(sync.count) / static_cast<double>(sync.ticks), times(sync.count)),
                   "keep the value on the device, and read it only every few steps");
    }
  }
}

}  // namespace

void judge_speed(const Run& run, RunFindings& findings) {
  judge_shapes(run, findings);
  judge_syncs(run, findings);
  apply_event_rules(run, findings,
                    {{"jit-compile", kJitCompile, Level::Advice, "this process trains with just-in-time compilation on",
                      "call torch_npu.npu.set_compile_mode(jit_compile=False) in every process"}});
}

}  // namespace offramp
