#include "doctor/doctor.h"

#include <unistd.h>

#include <algorithm>
#include <format>

#include "doctor/examination.h"
#include "rehearsal/device_build.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/files.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

bool check_python(Examination& exam) {
  const std::filesystem::path file = find_program(exam.python);
  std::vector<std::string> arguments = {"find", "torch", "tensorflow", std::string((*exam.target.facts)["package"])};
  for (const Row& release : table("ascend/tensorflow-releases").rows()) arguments.emplace_back(release["adapter"]);
  if (!file.empty()) exam.found = probe_python(exam.python, arguments);
  if (exam.found["python"].empty() || !exam.found["error"].empty()) {
    exam.add(Health::Fail, "python",
             file.empty() ? "no Python is on PATH"
                          : std::format("{} does not run as Python 3: {}", file.string(), exam.found["error"]),
             "sudo apt-get install python3 python3-pip");
    return false;
  }
  exam.add(Health::Pass, "python", std::format("{} at {}", exam.found["python"], file.string()));
  return true;
}

void check_frameworks(Examination& exam) {
  const bool on_ascend = exam.target.vendor == Vendor::Ascend;
  const bool has_adapter = on_ascend && !from_environment(exam.fact("adapter_variable")).empty();
  const bool has_tensorflow = on_ascend && (has_adapter || !exam.found["tensorflow"].empty());
  const bool wants_torch = exam.framework.empty() ? !has_tensorflow || !exam.found["torch_npu"].empty() ||
                                                        (!has_adapter && !exam.found["torch"].empty())
                                                  : exam.framework == "pytorch";
  if (wants_torch) check_torch(exam);
  if (!wants_torch || (exam.framework.empty() && has_adapter)) {
    check_tensorflow(exam);
  } else if (on_ascend && exam.framework.empty()) {
    exam.add(Health::Skipped, "tensorflow-adapter",
             exam.fact("adapter_variable") + " is not set; --framework tensorflow checks it all the same");
  }
}

// Training on the device needs no compiler, so a missing one is no failure.
void check_compiler(Examination& exam) {
  constexpr const char* kInstall = "sudo apt-get install g++ && export CXX=g++";
  try {
    std::vector<std::string> command = find_compiler();
    const std::string name = join(command, " ");
    command.insert(command.end(), {"-std=c++20", "-fsyntax-only", "-include", "concepts", "-x", "c++", "/dev/null"});
    if (const ToolOutput trial = run_tool(command, 60); !trial.fault.empty()) {
      return exam.add(Health::Warning, "compiler",
                      std::format("{} cannot compile C++20, which a rehearsal needs ({})", name, trial.fault),
                      kInstall);
    }
    exam.add(Health::Pass, "compiler", name + " compiles C++20, for rehearsals");
  } catch (const Error& missing) {
    exam.add(Health::Warning, "compiler", missing.what(), kInstall);
  }
}

}  // namespace

std::string Examination::fact(std::string_view name) const {
  return installation_fact(std::format("{}.{}", target.name(), name));
}

std::string Examination::pip_install(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), {python, "-m", "pip", "install"});
  return shell_line(arguments);
}

std::string version_in_file(const std::filesystem::path& file) {
  if (access(file.c_str(), R_OK) != 0 || !std::filesystem::is_regular_file(file)) return "";
  const std::string text = read_file(file, 1 << 16);
  for (const std::string_view line : split(text, '\n')) {
    const auto sides = split(line, '=');
    if (sides.size() == 2 && lower(trim(sides[0])) == "version") return std::string(trim(sides[1]));
  }
  return "";
}

int64_t Diagnosis::failures() const {
  return std::ranges::count_if(checks, [](const HealthCheck& one) { return one.status == Health::Fail; });
}

Diagnosis diagnose(const TargetChoice& choice, const std::string& python, const std::string& framework) {
  if (!from_environment("OFFRAMP_REHEARSAL").empty())
    throw Error("doctor looks at the real machine; run it outside the rehearsal");
  Examination exam = {{Target::choose(choice)}, choice, python_or_default(python), framework};
  if (exam.target.vendor == Vendor::Gaudi && framework == "tensorflow")
    throw Error("--framework tensorflow needs --to ascend");
  check_driver(exam);
  check_cards(exam);
  if (exam.target.vendor == Vendor::Ascend) check_cann(exam);
  if (check_python(exam)) check_frameworks(exam);
  check_compiler(exam);
  return {exam.target, std::move(exam.checks)};
}

}  // namespace offramp
