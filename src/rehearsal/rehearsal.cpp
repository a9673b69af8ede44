#include "rehearsal/rehearsal.h"

#include <chrono>
#include <cstdlib>
#include <format>

#include "rehearsal/chip_facts.h"
#include "rehearsal/device_build.h"
#include "rehearsal/judge.h"
#include "rehearsal/originals.h"
#include "rehearsal/stalls.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/shell.h"
#include "util/text.h"
#include "wrap/process.h"
#include "wrap/session.h"

namespace offramp {
namespace {

std::string vendor_version(const Target& target) {
  const Row& release = *target.data("releases").find(target.torch.text());
  return std::string(release[target.vendor == Vendor::Ascend ? "torch_npu" : "bridge"]);
}

std::map<std::string, std::string> hook_settings(const Rehearsal& rehearsal) {
  const Target& target = rehearsal.check.target;
  std::vector<std::string_view> features, others;
  if (target.vendor == Vendor::Ascend) {
    for (const Row& row : target.data("features").rows()) {
      if (TorchVersion::parse(row["since"]) <= target.torch) features.push_back(row.key());
    }
  }
  for (const Row& row : table("targets").rows()) {
    if (&row != target.facts && !row["package"].empty()) others.push_back(row["package"]);
  }
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  std::map<std::string, std::string> settings = {
      {"target", std::string(target.name())},
      {"torch", target.torch.text()},
      {"version", vendor_version(target)},
      {"features", join(features, ",")},
      {"other_packages", join(others, ",")},
      {"devices", std::to_string(rehearsal.devices)},
      {"batches", std::to_string(rehearsal.batches)},
      {"steps", std::to_string(rehearsal.steps)},
      {"started", std::to_string(now.count())},
  };
  for (const char* column : {"device", "backend", "package"}) settings[column] = (*target.facts)[column];
  for (const char* column : {"title", "jit_compile", "bfloat16", "saturates", "device_name", "memory_gib"}) {
    settings[column] = (*target.chip)[column];
  }
  return settings;
}

// Libraries look for the vendor's package by its metadata too. This also hides the entry points of a real one.
void write_package_metadata(const Session& session, const Target& target) {
  const std::string name = installation_fact(std::format("{}.distribution", target.name()));
  session.write(std::format("{}-{}.dist-info/METADATA", name, vendor_version(target)),
                std::format("Metadata-Version: 2.1\nName: {}\nVersion: {}\n", name, vendor_version(target)));
}

// Every library reaches a GPU through these two, and the loader gives up at an empty file of the name that it seeks.
void hide_nvidia_driver(const Session& session) {
  const std::filesystem::path folder = "no-nvidia-driver";
  for (const char* library : {"libcuda.so", "libnvidia-ml.so"}) {
    for (const char* version : {"", ".1"}) session.write((folder / library) += version, "");
  }
  extend_variable("LD_LIBRARY_PATH", session.folder() / folder, true);
}

void check_usable(const Run& run) {
  if (const auto causes = run.all("unusable"); !causes.empty()) throw Error(causes.front().subject);
  if (const auto lacking = run.all("no-torch");
      !lacking.empty() && run.all("torch").empty() && run.all("tensorflow").empty()) {
    throw Error(std::format("torch is not installed for {}; a rehearsal needs torch {} or later there",
                            lacking.front().subject, kOldestTorch.text()));
  }
}

}  // namespace

RehearsalResult rehearse(const Rehearsal& rehearsal) {
  const Target& target = rehearsal.check.target;
  if (target.vendor == Vendor::Portable) throw Error("a rehearsal needs one chip: --to ascend or --to gaudi");
  if (std::getenv("OFFRAMP_REHEARSAL") != nullptr) throw Error("a rehearsal cannot run inside another rehearsal");
  Session session("offramp.rehearsal", hook_settings(rehearsal));
  setenv("OFFRAMP_REHEARSAL", std::string(target.name()).c_str(), 1);
  export_mode(target);
  Target in_mode = target;
  for (const Mode mode : {Mode::Eager, Mode::Lazy}) {
    in_mode.mode = mode;
    session.write(mode == Mode::Lazy ? "chip-lazy" : "chip-eager", chip_facts(in_mode));
  }
  write_package_metadata(session, target);
  hide_nvidia_driver(session);

  Originals originals(session);
  StallWatch stalls(session.folder());
  const int status = run_command(rehearsal.command, [&] { stalls.look(); });
  const size_t stragglers = end_processes(session.folder());
  std::vector<std::string> notes = originals.restore();
  if (stragglers > 0) {
    notes.push_back(
        std::format("Stopped what the command left running: {} of Python.", counted(stragglers, "instance")));
  }

  std::vector<ProcessLog> processes = read_events(session.folder());
  processes.push_back({.events = stalls.events()});
  processes.push_back({.events = originals.failures()});
  const Run run(rehearsal, std::move(processes), status);
  check_usable(run);
  Report report = judge(run);
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
  report.summary.emplace_back("restored_files", originals.restored());
  report.summary.emplace_back("rehearsed_files", originals.set_aside());
  return {std::move(report), status};
}

}  // namespace offramp
