// Says whether this machine is ready for a target.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "targets/target.h"

namespace offramp {

enum class Health : uint8_t { Pass, Warning, Fail, Skipped };

struct HealthCheck {
  std::string name;
  Health status = Health::Pass;
  std::string message;
  std::string remedy;  // a shell command, for a warning or a failure
};

struct Diagnosis {
  Target target;
  std::vector<HealthCheck> checks;

  [[nodiscard]] int64_t failures() const;
};

// An empty `python` means the one on PATH, and an empty `framework` whichever is installed. Throws Error.
// If CANN's set_env.sh has not been sourced, this process sources it, so that what depends on it is still checked.
Diagnosis diagnose(const TargetChoice& choice, const std::string& python, const std::string& framework);

std::string format_diagnoses_text(const std::vector<Diagnosis>& diagnoses);
std::string format_diagnoses_json(const std::vector<Diagnosis>& diagnoses);

}  // namespace offramp
