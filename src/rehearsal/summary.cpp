// What a rehearsal did and did not show.

#include <algorithm>
#include <format>
#include <set>

#include "rehearsal/judge.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kLimit({
    .id = "rehearsal-limit",
    .title = "A limit that never applied",
    .reason = "--batches counts a DataLoader's batches, and --steps an optimizer's steps; a script may have neither.",
    .example =
        "# offramp rehearse --to ascend --batches 2 -- python train.py\nfor batch in batches:\n    step(batch)\n",
    .source = "offramp",
});

std::vector<std::string> operator_counts(const Run& run) {
  std::vector<Event> operators = run.all("operator");
  std::stable_sort(operators.begin(), operators.end(),
                   [](const Event& a, const Event& b) { return a.count > b.count; });
  std::vector<std::string> counts;
  counts.reserve(operators.size());
  for (const Event& op : operators) counts.push_back(std::format("{}: {}", op.subject, op.count));
  return counts;
}

// "npu:1", or "hpu:0 on card 1" where the card has another number.
std::vector<std::string> used_devices(const Run& run) {
  std::set<std::string> devices;
  for (const ProcessLog& process : run.processes) {
    const Event* cards = process.find("cards");
    for (const Event& peak : process.events) {
      if (peak.kind != "peak") continue;
      const auto numbers = split(cards != nullptr ? std::string_view(cards->subject) : "", ',');
      const size_t index = std::stoul(peak.subject);
      const bool is_told = cards != nullptr && index < numbers.size() &&
                           (numbers[index] != peak.subject || run.target.vendor == Vendor::Gaudi);
      devices.insert(std::format("{}:{}{}{}", run.target.device(), index, is_told ? " on card " : "",
                                 is_told ? numbers[index] : ""));
    }
  }
  return {devices.begin(), devices.end()};
}

void note_limit(const Run& run, Report& report, std::string_view flag, int64_t limit, std::string_view why_not) {
  if (limit == 0) return;
  if (!run.all(std::format("{}-reached", flag)).empty()) {
    report.notes.push_back(std::format("--{} {} cut the run short.", flag, limit));
    return;
  }
  if (run.status != 0) return;
  const std::string message = std::format("--{} {} never applied: {}", flag, limit, why_not);
  report.notes.push_back(message + ".");
  RunFindings findings(run);
  findings.add(kLimit, Level::Advice, {.path = run.all("file").empty() ? "" : run.all("file").front().path}, message,
               "use the other limit, or none");
  for (Finding& finding : findings.take()) report.findings.push_back(std::move(finding));
}

}  // namespace

void summarise(const Run& run, Report& report) {
  const int64_t on_device = run.total("operator"), fallbacks = run.total("fallback"), peak = run.most("peak");
  const int64_t capacity_gib = std::stoll(std::string((*run.target.chip)["memory_gib"]));
  const std::vector<std::string> devices = used_devices(run);
  const std::string_view chip = (*run.target.chip)["title"];
  report.summary = {
      {"command_status", run.status},
      {"target", std::string(run.target.name())},
      {"chip", std::string(run.target.chip->key())},
      {"torch", run.target.torch.text()},
      {"device_ops", on_device},
      {"fallback_ops", fallbacks},
      {"host_ops", run.total("host-operators")},
      {"host_syncs", run.total("sync")},
      {"steps", run.steps()},
      {"devices", devices},
      {"peak_memory_estimate_bytes", peak},
      {"chip_memory_bytes", capacity_gib << 30},
      {"operators", operator_counts(run)},
  };

  if (!devices.empty()) {
    report.notes.push_back(std::format("Simulated {} ({}): {} in {}, {} fell back, {} ran on CPU tensors.", chip,
                                       join(devices, ", "), counted(on_device, "operator"),
                                       counted(run.steps(), "step"), fallbacks, run.total("host-operators")));
    report.notes.push_back(std::format("Peak memory is an estimate from live tensors: {:.1f} MiB of the chip's {} GiB.",
                                       static_cast<double>(peak) / (1 << 20), capacity_gib));
  }
  note_limit(run, report, "batches", run.rehearsal.batches, "no pass over a DataLoader was longer");
  note_limit(run, report, "steps", run.rehearsal.steps, "the script made " + counted(run.steps(), "step"));
  std::set<std::string> hosts;
  for (const Event& address : run.all("address")) hosts.insert(address.subject);
  if (!hosts.empty()) report.notes.push_back(std::format("Met on loopback instead of at {}.", join(hosts, ", ")));
  sort_findings(report.findings);

  if (run.status != 0) {
    report.verdict = std::format("The command ended with status {}. {}", run.status,
                                 report.count(Level::Manual) > 0 ? report.headline() : "The rehearsal is incomplete.");
  } else if (report.count(Level::Manual) == 0) {
    report.verdict =
        devices.empty()
            ? "The rehearsal passed. It shows API use and what the ranks do, not the chip's operators or speed."
            : "The rehearsal passed. It shows placement, API use and operators, not the chip's speed or rounding.";
  }
}

}  // namespace offramp
