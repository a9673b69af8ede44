// torch, and the vendor's package that goes with it.

#include <algorithm>
#include <format>

#include "doctor/examination.h"
#include "rules/project/versions.h"
#include "targets/installation.h"
#include "util/files.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

// The first `count` numbers: "2.7" of "2.7.1a0+git12".
std::string release_of(std::string_view version, size_t count) {
  auto parts = split(version.substr(0, version.find_first_not_of("0123456789.")), '.');
  parts.resize(std::min(parts.size(), count));
  return join(parts, ".");
}

class TorchExamination {
 public:
  explicit TorchExamination(Examination& exam)
      : exam_(exam),
        on_ascend_(exam.target.vendor == Vendor::Ascend),
        name_(on_ascend_ ? "torch_npu" : "bridge"),
        folder_(exam.found[std::string((*exam.target.facts)["package"])]),
        facts_(probe_python(exam.python, {"torch", std::string((*exam.target.facts)["package"]), exam.fact("module"),
                                          exam.fact("distribution")})),
        torch_(facts_["torch_version"]),
        vendor_(facts_["vendor_version"]) {}

  void run() {
    const int64_t failures = exam_.failures();
    check_build();
    check_pair();
    if (!on_ascend_ && !folder_.empty()) check_mode();
    if (on_ascend_) check_cann_release();
    if (facts_["vendor_imports"] == "yes") {
      exam_.add(Health::Pass, "import", exam_.fact("module") + " loads");
    } else if (exam_.failures() > failures) {
      exam_.add(Health::Skipped, "import", exam_.fact("module") + " needs the fixes above");
    } else {
      exam_.add(Health::Fail, "import", std::format("{} does not load: {}", exam_.fact("module"), facts_["error"]),
                install_vendor(true));
    }
  }

 private:
  // The release to install: that of --torch, of the installed torch if the vendor has one, or the newest.
  [[nodiscard]] const Row& release() const {
    const Table& releases = exam_.target.data("releases");
    const Row* installed = exam_.choice.torch.empty() ? releases.find(release_of(torch_, 2)) : nullptr;
    return installed != nullptr ? *installed : *releases.find(exam_.target.torch.text());
  }

  // What the vendor's installed package was built for; empty if unknown.
  [[nodiscard]] std::string needed_torch() const {
    if (on_ascend_) return release_of(vendor_, 3);
    const std::filesystem::path file = std::filesystem::path(folder_) / exam_.fact("required_torch");
    if (!folder_.empty() && std::filesystem::is_regular_file(file)) return release_of(trim(read_file(file, 100)), 3);
    for (const Row& row : exam_.target.data("releases").rows()) {
      if (row["bridge"] == release_of(vendor_, 3)) return std::string(row["torch"]);
    }
    return "";
  }

  [[nodiscard]] std::string install_torch() const {
    const std::string needed = exam_.choice.torch.empty() ? needed_torch() : "";
    return exam_.pip_install({"--force-reinstall",
                              std::format("torch=={}", needed.empty() ? release()["torch"] : needed), "--index-url",
                              installation_fact("cpu_torch_index")});
  }

  [[nodiscard]] std::string install_vendor(bool again = false) const {
    if (!on_ascend_) return exam_.fact("install_bridge");
    if (again && !vendor_.empty())
      return exam_.pip_install({"--force-reinstall", "--no-deps", "torch-npu==" + vendor_});
    const std::string vendor = exam_.pip_install({std::format("torch-npu=={}", release()["torch_npu"])});
    // Left to itself, pip would fetch the CUDA build of another torch.
    return torch_.empty() || release_of(torch_, 3) == release()["torch"] ? vendor : install_torch() + " && " + vendor;
  }

  void check_build() {
    const std::string installer = on_ascend_ ? install_torch() : install_vendor();
    if (exam_.found["torch"].empty()) return exam_.add(Health::Fail, "torch", "torch is not installed", installer);
    if (torch_.empty()) return exam_.add(Health::Fail, "torch", "torch does not load: " + facts_["error"], installer);
    if (!facts_["cuda"].empty() || torch_.contains("+cu")) {
      return exam_.add(Health::Fail, "torch",
                       std::format("{} is a CUDA build, which makes CUDA the one accelerator of PyTorch", torch_),
                       install_torch());
    }
    if (!exam_.choice.torch.empty() && release_of(torch_, 2) != exam_.target.torch.text()) {
      return exam_.add(Health::Fail, "torch",
                       std::format("{} is not the chosen release, {}", torch_, exam_.target.torch.text()), installer);
    }
    exam_.add(Health::Pass, "torch", torch_);
  }

  void check_pair() {
    if (folder_.empty()) {
      return exam_.add(Health::Fail, name_, std::format("{} is not installed", (*exam_.target.facts)["package"]),
                       install_vendor());
    }
    const std::string needed = needed_torch(), version = vendor_.empty() ? "this release" : vendor_;
    const size_t numbers = on_ascend_ ? 3 : 2;
    if (needed.empty() || torch_.empty())
      return exam_.add(Health::Pass, name_, std::format("{} in {}", version, folder_));
    if (release_of(needed, numbers) != release_of(torch_, numbers)) {
      return exam_.add(Health::Fail, name_, std::format("{} needs torch {}, not {}", version, needed, torch_),
                       exam_.choice.torch.empty() ? install_torch() : install_vendor());
    }
    exam_.add(Health::Pass, name_, std::format("{} goes with torch {}", version, torch_));
  }

  void check_cann_release() {
    for (const Row& row : table("ascend/cann-releases").rows()) {
      if (!row.lists("torch_npu", vendor_) || exam_.cann_version.empty()) continue;
      if (release_of(row.key(), 2) == release_of(exam_.cann_version, 2)) return;
      return exam_.add(
          Health::Warning, "cann-release",
          std::format("torch_npu {} was released for CANN {}, not {}", vendor_, row.key(), exam_.cann_version),
          replace_all(exam_.fact("install_toolkit"), "*", row.key()));
    }
  }

  void check_mode() {
    const std::string variable = exam_.fact("mode_variable"), given = from_environment(variable);
    const auto set_to = [&](bool lazy) { return std::format("export {}={}", variable, lazy ? 1 : 0); };
    const bool wants_lazy = exam_.target.mode == Mode::Lazy;
    if (!one_of(given, {"", "0", "1"})) {
      return exam_.add(Health::Fail, "mode", std::format("{}={} is neither 0 nor 1", variable, given),
                       set_to(wants_lazy));
    }
    const bool lazy =
        given.empty() ? !vendor_.empty() && version_meets(vendor_, "<" + exam_.fact("eager_since")) : given == "1";
    const std::string state =
        std::format("{}, {}", lazy ? "lazy" : "eager",
                    given.empty() ? "as " + variable + " is not set" : "by " + variable + "=" + given);
    const bool is_stock = !torch_.empty() && !torch_.contains("git");
    if (!exam_.choice.mode.empty() && lazy != wants_lazy) {
      exam_.add(Health::Fail, "mode", std::format("{}, but the port is for {} mode", state, exam_.choice.mode),
                set_to(wants_lazy));
    } else if (lazy && is_stock) {
      exam_.add(Health::Fail, "mode", std::format("{}, which needs Intel's build of torch, not {}", state, torch_),
                wants_lazy ? install_vendor() : set_to(false));
    } else if (lazy && given.empty() && !wants_lazy) {
      exam_.add(Health::Warning, "mode", state + ", but a port is for eager mode unless --mode says otherwise",
                set_to(false));
    } else {
      exam_.add(Health::Pass, "mode", state);
    }
  }

  Examination& exam_;
  const bool on_ascend_;
  const std::string name_, folder_;
  PythonFacts facts_;
  const std::string torch_, vendor_;
};

}  // namespace

void check_torch(Examination& exam) { TorchExamination(exam).run(); }

}  // namespace offramp
