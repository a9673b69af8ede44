// TensorFlow, and Huawei's adapter for it.

#include <algorithm>
#include <format>

#include "doctor/examination.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

// The supported release that is installed, or else the one to install.
const Row& check_tensorflow_release(Examination& exam) {
  const std::vector<Row>& releases = table("ascend/tensorflow-releases").rows();
  PythonFacts facts = exam.found["tensorflow"].empty() ? PythonFacts() : probe_python(exam.python, {"tensorflow"});
  const std::string& version = facts["tensorflow_version"];
  std::vector<std::string_view> supported;
  for (const Row& release : releases) {
    supported.push_back(release.key());
    if (!(version + ".").starts_with(std::format("{}.", release.key()))) continue;
    exam.add(Health::Pass, "tensorflow", version);
    return release;
  }
  const Row& wanted = version.starts_with("1.") ? releases.front() : releases.back();
  const auto pythons = wanted.list("python");
  const bool python_fits = std::ranges::any_of(
      pythons, [&](std::string_view one) { return exam.found["python"].starts_with(std::format("{}.", one)); });
  const std::string package = std::format("tensorflow=={}", wanted["tensorflow"]);
  exam.add(Health::Fail, "tensorflow",
           exam.found["tensorflow"].empty() ? "tensorflow is not installed"
           : version.empty() ? "tensorflow does not load: " + facts["error"]
                             : std::format("the adapter supports {}, not {}", join(supported, " and "), version),
           python_fits ? exam.pip_install({package})
                       : std::format("python{} -m venv tf && source tf/bin/activate && pip install {}", pythons.back(),
                                     package));
  return wanted;
}

}  // namespace

void check_tensorflow(Examination& exam) {
  const std::string adapter(check_tensorflow_release(exam)["adapter"]), variable = exam.fact("adapter_variable");
  const std::string folder = from_environment(variable), loaded = exam.found[adapter];
  const std::string on_path = std::format("export PYTHONPATH=\"${}:$PYTHONPATH\"", variable);
  const std::string install = exam.pip_install({"--no-deps"}) + std::format(" {}-*.whl -t \"${}\"", adapter, variable);
  const auto set_to_parent = [&] {
    return std::format("export {}={}", variable, shell_line({std::filesystem::path(loaded).parent_path()}));
  };
  const auto add = [&](Health status, std::string message, std::string remedy) {
    exam.add(status, "tensorflow-adapter", std::move(message), std::move(remedy));
  };
  std::error_code unreadable;
  const bool is_there =
      !folder.empty() && std::filesystem::is_directory(std::filesystem::path(folder) / adapter, unreadable);
  if (is_there && !loaded.empty()) return add(Health::Pass, std::format("{} in {}", adapter, loaded), "");
  if (is_there)
    return add(Health::Fail, std::format("{} is in {}, which is not on PYTHONPATH", adapter, variable), on_path);
  const std::string fault =
      folder.empty() ? variable + " is not set" : std::format("{}={} has no {}", variable, folder, adapter);
  if (!loaded.empty())
    return add(Health::Warning, std::format("{}, though Python finds {}", fault, loaded), set_to_parent());
  add(Health::Fail, std::format("{} is not installed: {}", adapter, fault),
      std::format("{}{} && {}", folder.empty() ? std::format("export {}=\"$HOME/Ascend/tfplugin\" && ", variable) : "",
                  install, on_path));
}

}  // namespace offramp
