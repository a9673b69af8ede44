#include "rehearsal/judge.h"

#include <gtest/gtest.h>

#include <format>

namespace offramp {
namespace {

using Verdicts = std::vector<std::string>;

Event at_line(int line, std::string kind, std::string subject = "", std::string detail = "") {
  return {std::move(kind), std::move(subject), std::move(detail), "<string>", line};
}

// "level rule line: message" for each finding of a run in which something ran on the device.
Verdicts judged(std::vector<ProcessLog> processes, int status = 0, const char* chip = "a2") {
  const Rehearsal rehearsal = {.check = {Target::choose({.to = "ascend", .chip = chip})}, .command = {"python"}};
  processes.push_back({.events = {{"operator", "add"}}});
  Verdicts verdicts;
  for (const Finding& finding : judge(Run(rehearsal, std::move(processes), status)).findings) {
    verdicts.push_back(
        std::format("{} {} {}: {}", level_name(finding.level), finding.rule, finding.line, finding.message));
  }
  return verdicts;
}

TEST(Judge, RanksAreMergedIntoOneFinding) {
  const ProcessLog rank = {.events = {at_line(3, "fallback", "lgamma", "lgamma")}};
  EXPECT_EQ(judged({rank, rank}), Verdicts{"advice rehearsal-fallback 3: lgamma falls back to the host (2 times)"});
}

TEST(Judge, CudaUseIsManualUnlessTheScriptCaughtIt) {
  const Event use = at_line(2, "cuda-use"), crash = at_line(2, "crash", "AssertionError");
  const std::string rest = " rehearsal-cuda-use 2: CUDA was used here, and the target has none";
  EXPECT_EQ(judged({{.events = {use}}}), Verdicts{"review" + rest});
  EXPECT_EQ(judged({{.events = {use, crash}}}, 1), Verdicts{"manual" + rest});
}

TEST(Judge, ShapesMustChangeInFourTicks) {
  ProcessLog layers, batches;
  for (int size = 1; size <= 4; ++size) {
    const Event shape = at_line(5, "shape", "relu", std::format("1/0/{},8", size));
    layers.events.push_back(shape);
    batches.events.emplace_back(shape).first_tick = size;
  }
  EXPECT_EQ(judged({layers}), Verdicts{});
  EXPECT_EQ(judged({batches}), Verdicts{"advice rehearsal-changing-shapes 5: relu met 4 different shapes: [1..4, 8]"});
}

TEST(Judge, HcclLimitsDependOnTheChip) {
  const ProcessLog rank = {.events = {at_line(7, "collective", "allreduce", "SUM,float64,")}};
  EXPECT_EQ(judged({rank}), Verdicts{"manual rehearsal-hccl-limit 7: HCCL on Atlas A2 refuses allreduce with float64"});
  EXPECT_EQ(judged({rank}, 0, "950"), Verdicts{});
}

TEST(Judge, InputDoesNotNameAnNpu) {
  const Target target = Target::choose({.to = "ascend"});
  EXPECT_TRUE(names_target("x = torch_npu.f(y)", target));
  EXPECT_TRUE(names_target("npu", target));
  EXPECT_FALSE(names_target("output = model(input)", target));
}

}  // namespace
}  // namespace offramp
