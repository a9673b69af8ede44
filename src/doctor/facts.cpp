#include "doctor/facts.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <span>

#include "doctor/examination.h"
#include "report/progress.h"
#include "targets/api_support.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

PythonFacts ask_device(const Target& target, const std::string& python, const std::vector<std::string>& questions) {
  constexpr int kSeconds = 900;  // a chip may compile each operator first
  std::vector<std::string> arguments = {std::string(target.device()), std::string((*target.facts)["import"])};
  arguments.append_range(questions);
  return probe_python(python, arguments, "facts_probe", kSeconds);
}

// An operator may crash the process. That is its answer, and a new process takes the questions after it.
void observe(const Target& target, const std::string& python, std::span<Fact> facts) {
  constexpr size_t kPerProcess = 1000;
  ProgressBar progress(facts.size());
  while (!facts.empty()) {
    const auto batch = facts.first(std::min(facts.size(), kPerProcess));
    PythonFacts answers =
        ask_device(target, python, batch | std::views::transform(&Fact::question) | std::ranges::to<std::vector>());
    for (Fact& fact : batch) {
      const bool answered = answers.contains(fact.question);
      fact.observed = answered ? answers[fact.question] : "ends the process";
      facts = facts.subspan(1);
      progress.advance();
      if (!answered) break;
    }
  }
}

std::vector<Fact> expected_facts(const Target& target) {
  const auto runs_if = [](bool supported) { return supported ? "runs" : "raises"; };
  std::vector<Fact> facts = {{"dtype:bfloat16", runs_if((*target.chip)["bfloat16"] == "yes")},
                             {"dtype:complex64", runs_if((*target.chip)["complex"] == "yes")},
                             {"dtype:float64", "narrowed"}};
  for (const Row& name : target.data("names").rows()) {
    const bool absent =
        name.lists("absent", target.torch.text()) || name.lists("absent", target.mode == Mode::Lazy ? "lazy" : "eager");
    // Importing this changes torch for every later question.
    if (name.key().contains("transfer_to_npu")) continue;
    facts.push_back({std::format("name:{}", name.key()), absent ? "absent" : "present"});
  }
  for (const Row& op : target.data("autocast").rows()) {
    if (!one_of(op["policy"], {"lower", "float32"})) continue;
    facts.push_back({std::format("autocast:{}.{}", op["policy"], op.key()), std::string(op["policy"])});
  }
  for (const Row& api : table("torch/apis").rows()) {
    const ApiSupport support = api_support(api, target);
    const bool is_layer = api.key().starts_with("torch.nn.") && !api.key().starts_with("torch.nn.functional.");
    if (support.op == nullptr || is_layer) continue;
    facts.push_back({std::format("api:{}", api.key()), runs_if(support.grade != ApiSupport::Grade::Missing)});
  }
  return facts;
}

}  // namespace

FactCheck check_facts(TargetChoice choice, const std::string& given_python) {
  const std::string python = python_or_default(given_python);
  const Target asked = Target::choose(choice);
  const std::string vendor = std::format("setup:{}", (*asked.facts)["package"]);
  PythonFacts setup = ask_device(asked, python, {"setup:torch", "setup:device", vendor});
  const std::string& device = setup["setup:device"];
  if (device.empty() || device.starts_with("raises")) {
    throw Error(std::format("no {} device answers ({}); `offramp doctor --to {}` says why", asked.title(),
                            device.empty() ? setup["error"] : "get_device_name " + device, asked.name()));
  }
  if (choice.chip.empty()) choice.chip = chip_named(asked, device);
  if (choice.chip.empty()) throw Error(std::format("the device is {}; say with --chip which chip that is", device));
  if (choice.torch.empty()) {
    const auto parts = split(setup["setup:torch"], '.');
    const std::string line = join(parts | std::views::take(2), ".");
    if (asked.data("releases").find(line) != nullptr) choice.torch = line;
  }
  FactCheck check = {.target = Target::choose(choice),
                     .simulated = !from_environment("OFFRAMP_REHEARSAL").empty(),
                     .device = device,
                     .torch = setup["setup:torch"],
                     .vendor_version = setup[vendor]};
  export_mode(check.target);
  check.facts = expected_facts(check.target);
  observe(check.target, python, check.facts);
  return check;
}

}  // namespace offramp
