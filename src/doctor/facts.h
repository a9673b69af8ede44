// Checks the tables under data/ against the device in this machine.
#pragma once

#include <string>
#include <vector>

#include "targets/target.h"

namespace offramp {

struct Fact {
  std::string question;  // as src/doctor/facts_probe.py takes it
  std::string expected;
  std::string observed;

  [[nodiscard]] bool tried() const { return observed != "untried"; }
  [[nodiscard]] bool contradicted() const { return tried() && !observed.starts_with(expected); }
};

struct FactCheck {
  Target target;
  bool simulated = false;  // it ran inside a rehearsal
  std::string device, torch, vendor_version;
  std::vector<Fact> facts;
};

// The chip and the torch release are the machine's own, unless `choice` names them. Throws Error if no device answers.
FactCheck check_facts(TargetChoice choice, const std::string& given_python);

std::string format_facts_text(const FactCheck& check);
std::string format_facts_json(const FactCheck& check);

}  // namespace offramp
