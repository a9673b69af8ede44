#include <fmt/core.h>

#include <array>

#include "doctor/doctor.h"
#include "report/json_value.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string_view health_name(Health status) {
  constexpr std::array<std::string_view, 4> kNames = {"pass", "warning", "fail", "skipped"};
  return kNames.at(static_cast<size_t>(status));
}

}  // namespace

std::string format_diagnoses_text(const std::vector<Diagnosis>& diagnoses) {
  std::vector<std::string> sections;
  for (const Diagnosis& diagnosis : diagnoses) {
    const int64_t failures = diagnosis.failures();
    const std::string_view title = diagnosis.target.title();
    std::string text = failures == 0 ? fmt::format("This machine is ready for {}.\n\n", title)
                                     : fmt::format("This machine is not ready for {}: {} failed.\n\n", title,
                                                   counted(failures, "check"));
    for (const HealthCheck& check : diagnosis.checks) {
      text += fmt::format("{:<8} {:<19} {}\n", health_name(check.status), check.name, printable(check.message));
      if (!check.remedy.empty()) text += fmt::format("{:>28} {}\n", "fix:", printable(check.remedy));
    }
    if (failures > 0) {
      text +=
          fmt::format("\nWithout the hardware, `offramp rehearse --to {} -- COMMAND` trains on a simulated device.\n",
                      diagnosis.target.name());
    }
    sections.push_back(text);
  }
  return join(sections, "\n");
}

std::string format_diagnoses_json(const std::vector<Diagnosis>& diagnoses) {
  Json checks = Json::array(), ready = Json::array();
  for (const Diagnosis& diagnosis : diagnoses) {
    if (diagnosis.failures() == 0) ready.push_back(diagnosis.target.name());
    for (const HealthCheck& check : diagnosis.checks) {
      checks.push_back({{"target", diagnosis.target.name()},
                        {"name", check.name},
                        {"status", health_name(check.status)},
                        {"message", check.message},
                        {"remedy", check.remedy}});
    }
  }
  return dump_json({{"checks", checks}, {"summary", {{"ready", ready}}}});
}

}  // namespace offramp
