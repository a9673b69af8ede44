// What a rule for files other than Python sees, and how it joins the others.
#pragma once

#include <set>
#include <string>

#include "project/outline.h"
#include "rules/recorder.h"

namespace offramp {

// What such a rule may know of the project as a whole.
struct ProjectContext {
  const Target& target;
  bool torch_chosen = false;  // the user named the release
  // `folder/stem` of each YAML file: Hydra's `device=cuda` may choose device/cuda.yaml.
  std::set<std::string> config_groups;
};

struct FileCheck : Recorder {
  FileCheck(std::string path, std::string_view file_text, const Outline& file_outline, const ProjectContext& context,
            const CheckOptions& options);

  // `part` is a view into the text, as in Outline.
  [[nodiscard]] uint32_t offset(std::string_view part) const { return part.data() - text.data(); }
  [[nodiscard]] Edit replacing(std::string_view part, std::string replacement) const;
  [[nodiscard]] Edit after(std::string_view part, std::string addition) const;
  // Makes the edits. In a file that is only reported on, it is a `manual` finding instead.
  void edit(const Rule& rule, std::string_view part, std::string message, std::string remedy, std::vector<Edit> edits);
  // What data/<vendor>/tools.tsv advises, for each vendor of the target.
  [[nodiscard]] std::string vendor_advice(std::string_view topic) const;
  void run_rules();

  std::string_view text;
  const Outline& outline;
  const ProjectContext& project;
  const Target& target;
};

// Define one at namespace scope in the rule's file.
struct FileRule {
  explicit FileRule(void (*check)(FileCheck&));
};

// Whether a dotted key's last names are `ending`.
bool key_ends_with(std::string_view key, std::string_view ending);

}  // namespace offramp
