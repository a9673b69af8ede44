#include "doctor/doctor.h"

#include <unistd.h>

#include <memory>

#include "cli/command.h"
#include "doctor/facts.h"
#include "project/settings.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

struct DoctorFlags {
  TargetChoice target;
  std::string python, framework, facts, format = "text";
};

// The target that the flags or settings name or imply, or else each.
std::vector<TargetChoice> doctor_targets(const DoctorFlags& flags) {
  TargetChoice choice = Settings::find(std::filesystem::current_path()).under(flags.target);
  if (!one_of(lower(choice.to), {"", "portable"})) return {choice};
  const Row* chip = table("chips").find(lower(choice.chip));
  const std::string_view implied = chip != nullptr                   ? (*chip)["target"]
                                   : !choice.mode.empty()            ? "gaudi"
                                   : flags.framework == "tensorflow" ? "ascend"
                                                                     : "";
  std::vector<TargetChoice> choices;
  for (const char* name : {"ascend", "gaudi"}) {
    choice.to = name;
    if (implied.empty() || implied == name) choices.push_back(choice);
  }
  return choices;
}

int run_fact_check(const DoctorFlags& flags) {
  const std::vector<TargetChoice> targets = doctor_targets(flags);
  if (targets.size() != 1) throw Error("--facts needs --to ascend or --to gaudi");
  const std::filesystem::path folder = std::filesystem::absolute(flags.facts).parent_path();
  if (access(folder.c_str(), W_OK) != 0) fail_on_file("write", flags.facts, errno);
  const FactCheck check = check_facts(targets.front(), flags.python);
  write_file(flags.facts, format_facts_json(check));
  write_stream(stdout, flags.format == "json" ? format_facts_json(check) : format_facts_text(check));
  return std::ranges::any_of(check.facts, &Fact::contradicted) ? 1 : 0;
}

int run_doctor(const DoctorFlags& flags) {
  if (!flags.facts.empty()) return run_fact_check(flags);
  std::vector<Diagnosis> diagnoses;
  bool ready = false;
  for (const TargetChoice& choice : doctor_targets(flags)) {
    ready |= diagnoses.emplace_back(diagnose(choice, flags.python, flags.framework)).failures() == 0;
  }
  write_stream(stdout, (flags.format == "json" ? format_diagnoses_json : format_diagnoses_text)(diagnoses));
  return ready ? 0 : 1;
}

const Command kDoctorCommand(
    "doctor", "Say whether this machine is ready for a target, and how to fix it", [](CLI::App& app) {
      const auto flags = std::make_shared<DoctorFlags>();
      add_target_flags(app, flags->target);
      app.add_option("--python", flags->python, "The interpreter that will train (default: the one on PATH)");
      app.add_option("--framework", flags->framework, "Check this framework alone (default: what is installed)")
          ->check(CLI::IsMember({"pytorch", "tensorflow"}));
      app.add_option("--facts", flags->facts,
                     "Check offramp's facts on this machine's device, and write the result here")
          ->type_name("FILE")
          ->excludes("--framework");
      app.add_option("--format", flags->format, "How to print the checks")->check(CLI::IsMember({"text", "json"}));
      app.footer("Example: offramp doctor --to ascend");
      return Action([flags] { return run_doctor(*flags); });
    });

}  // namespace
}  // namespace offramp
