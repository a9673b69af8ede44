// CANN: the toolkit, its environment and its prebuilt kernels.
#include <format>

#include "cluster/cann.h"
#include "cluster/devices.h"
#include "doctor/examination.h"
#include "rules/project/versions.h"
#include "util/error.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

// Why the environment is not CANN's; empty if it is.
std::string environment_fault(const Examination& exam) {
  for (const std::string& name : {exam.fact("home_variable"), exam.fact("operators_variable")}) {
    const std::string folder = from_environment(name);
    if (folder.empty()) return name + " is not set";
    if (!is_folder(folder)) return std::format("{}={} does not exist", name, folder);
  }
  return "";
}

// Whether CANN can now be found through the environment.
bool check_set_env(Examination& exam) {
  const std::string fault = environment_fault(exam);
  if (fault.empty()) return exam.add(Health::Pass, "set_env", "set_env.sh has been sourced"), true;
  const fs::path script = find_set_env();
  if (script.empty()) {
    exam.add(Health::Fail, "set_env", fault + ", and no set_env.sh was found",
             shell_line({"source", std::string(split(exam.fact("set_env"), ',').front())}));
    return false;
  }
  exam.add(Health::Fail, "set_env", fault + ": set_env.sh has not been sourced", shell_line({"source", script}));
  try {
    source_script(script);
  } catch (const Error& broken) {
    exam.checks.back().message += std::format(", and {}", broken.what());
  }
  return environment_fault(exam).empty();
}

void check_kernels(Examination& exam, const fs::path& home) {
  const ServerLimits chip(exam.target.chip->key());
  const fs::path kernels = fs::path(from_environment(exam.fact("operators_variable"))) / exam.fact("kernels");
  std::vector<std::string> others;
  for (const Row& row : table("servers").rows()) {
    if (row["kernels"].empty() || !is_folder(kernels / row["kernels"])) continue;
    if (&row == &chip.facts) return exam.add(Health::Pass, "kernels", std::format("prebuilt for {}", chip.title));
    others.emplace_back(ServerLimits(row.key()).title);
  }
  if (const std::string version = version_in_file(home / exam.fact("kernels_version"));
      others.empty() && !version.empty()) {
    return exam.add(Health::Pass, "kernels", version);
  }
  const std::string version = exam.cann_version.empty() ? "*" : shell_line({exam.cann_version});
  const bool is_old =
      !exam.cann_version.empty() && version_meets(exam.cann_version, "<" + exam.fact("kernels_renamed_in"));
  const bool can_compile = (*exam.target.chip)["jit_compile"] == "yes";
  exam.add(can_compile ? Health::Warning : Health::Fail, "kernels",
           std::format("the binary kernels package for {} is missing{}{}", chip.title,
                       others.empty() ? "" : "; there is one for " + join(others, " and "),
                       can_compile ? ", so each operator is compiled when first used" : ""),
           std::format("bash {}_{}_linux-$(uname -m).run --install",
                       chip.facts.list("kernels_package").at(is_old ? 0 : 1), version));
}

}  // namespace

void check_cann(Examination& exam) {
  if (!check_set_env(exam)) {
    const HealthCheck set_env = exam.checks.back();
    exam.checks.pop_back();
    exam.add(Health::Fail, "cann", "no complete CANN toolkit was found", exam.fact("install_toolkit"));
    exam.checks.push_back(set_env);
    return exam.add(Health::Skipped, "kernels", "they are installed into CANN");
  }
  const fs::path home = from_environment(exam.fact("home_variable"));
  const std::string files = exam.fact("version_files");
  for (const std::string_view file : split(files, ',')) {
    if (exam.cann_version.empty()) exam.cann_version = version_in_file(home / file);
  }
  exam.checks.insert(
      exam.checks.end() - 1,
      {"cann", Health::Pass,
       std::format("{} in {}", exam.cann_version.empty() ? "an unknown version" : exam.cann_version, home.string())});
  check_kernels(exam, home);
}

}  // namespace offramp
