#include <array>
#include <format>

#include "doctor/doctor.h"
#include "doctor/facts.h"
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
    std::string text = failures == 0 ? std::format("This machine is ready for {}.\n\n", title)
                                     : std::format("This machine is not ready for {}: {} failed.\n\n", title,
                                                   counted(failures, "check"));
    for (const HealthCheck& check : diagnosis.checks) {
      text += std::format("{:<8} {:<19} {}\n", health_name(check.status), check.name, printable(check.message));
      if (!check.remedy.empty()) text += std::format("{:>28} {}\n", "fix:", printable(check.remedy));
    }
    if (failures > 0) {
      text +=
          std::format("\nWithout the hardware, `offramp rehearse --to {} -- COMMAND` trains on a simulated device.\n",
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

std::string format_facts_text(const FactCheck& check) {
  constexpr int64_t kMostShown = 20;
  int64_t tried = 0, wrong = 0;
  std::string lines;
  for (const Fact& fact : check.facts) {
    tried += fact.tried();
    if (fact.contradicted() && ++wrong <= kMostShown) {
      lines += std::format("  {}: expected {}, observed {}\n", fact.question, fact.expected, printable(fact.observed));
    }
  }
  if (wrong > kMostShown) lines += std::format("  and {} more\n", wrong - kMostShown);
  return std::format("{} of {} facts hold on {}{}, with torch {}; {} could not be tried.\n{}", tried - wrong, tried,
                     check.simulated ? "a simulated " : "", printable(check.device), printable(check.torch),
                     std::ssize(check.facts) - tried, lines);
}

std::string format_facts_json(const FactCheck& check) {
  Json facts = Json::array();
  for (const Fact& fact : check.facts) {
    if (!fact.tried()) continue;
    facts.push_back({{"fact", fact.question},
                     {"holds", !fact.contradicted()},
                     {"expected", fact.expected},
                     {"observed", fact.observed}});
  }
  return dump_json({{"offramp", OFFRAMP_VERSION},
                    {"simulated", check.simulated},
                    {"device", check.device},
                    {"torch", check.torch},
                    {"vendor_package", check.vendor_version},
                    {"facts_for",
                     {{"chip", check.target.chip->key()},
                      {"torch", check.target.torch.text()},
                      {"lazy", check.target.mode == Mode::Lazy}}},
                    {"facts", facts}});
}

}  // namespace offramp
