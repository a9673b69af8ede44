// What the doctor's checks share.
#pragma once

#include <filesystem>

#include "doctor/doctor.h"
#include "doctor/probes.h"

namespace offramp {

struct Examination : Diagnosis {
  TargetChoice choice;
  std::string python, framework;
  DriverReport driver;
  bool has_driver = false;
  std::string cann_version;
  PythonFacts found;  // the folder of each package that matters

  void add(Health status, std::string name, std::string message, std::string remedy = "") {
    checks.push_back({std::move(name), status, std::move(message), std::move(remedy)});
  }
  // The target's own row of data/installation.tsv.
  [[nodiscard]] std::string fact(std::string_view name) const;
  // The command that installs these for the chosen Python.
  [[nodiscard]] std::string pip_install(std::vector<std::string> arguments) const;
};

// The value of the first `version=` line, in any case; empty if there is none.
std::string version_in_file(const std::filesystem::path& file);

// The chip behind a name that the driver's tool or torch shows; empty if none fits.
std::string chip_named(const Target& target, std::string_view name);

// In the order in which they run. check_driver narrows the target to the chip that it finds, unless one was chosen.
void check_driver(Examination& exam);
void check_cards(Examination& exam);
void check_cann(Examination& exam);
void check_torch(Examination& exam);
void check_tensorflow(Examination& exam);

}  // namespace offramp
