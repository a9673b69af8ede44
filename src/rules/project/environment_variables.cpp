
#include <algorithm>
#include <format>
#include <map>

#include "rules/project/check.h"
#include "targets/environment.h"
#include "util/text.h"

namespace offramp {
namespace {

using Mentions = std::vector<const Outline::Variable*>;
using MentionsByName = std::map<std::string_view, Mentions>;

// For a portable port: sets the other devices' variables beside CUDA's.
void add_companions(FileCheck& file, const Outline::Variable& variable, VariableVerdict verdict,
                    const MentionsByName& all) {
  std::erase_if(verdict.companions, [&](const std::string& name) { return all.contains(name); });
  if (verdict.companions.empty()) return;
  if (variable.repeatable.empty() || !file.outline.editable) {
    return file.report(kEnvironmentRule, verdict.level, file.offset(variable.name), verdict.message, verdict.remedy);
  }
  std::string addition;
  for (const std::string& name : verdict.companions) addition += std::format(" {}{}", name, variable.repeatable);
  file.edit(kEnvironmentRule, variable.name, verdict.message, verdict.remedy,
            {file.after(variable.repeatable, addition)});
}

// A script sets a variable and reads it again, so all its mentions are renamed, or none.
void check_variable(FileCheck& file, const Mentions& mentions, const MentionsByName& all) {
  const auto is_set = [](const Outline::Variable* mention) { return mention->set; };
  const bool ever_set = std::ranges::any_of(mentions, is_set);
  const bool ever_read = !std::ranges::all_of(mentions, is_set);
  std::vector<std::pair<const Outline::Variable*, VariableVerdict>> judged;
  for (const Outline::Variable* mention : mentions) {
    if (mention->set != ever_set) continue;
    VariableVerdict verdict = judge_variable(mention->name, mention->literal, file.target);
    const bool users_own = verdict.guessed && (ever_read || !mention->proven);
    // A file that names the counterpart already has a branch for the target.
    if (verdict.action == VariableVerdict::Action::Keep || users_own || all.contains(verdict.name)) return;
    judged.emplace_back(mention, std::move(verdict));
  }
  const bool renames = std::ranges::all_of(judged, [&](const auto& entry) {
    return entry.second.action == VariableVerdict::Action::Rename && entry.first->proven &&
           !file.ignores(kEnvironmentRule, file.offset(entry.first->name));
  });
  if (renames && file.outline.editable) {
    const VariableVerdict& verdict = judged.front().second;
    for (const Outline::Variable* mention : mentions) {
      file.edit(kEnvironmentRule, mention->name, verdict.message, verdict.remedy,
                {file.replacing(mention->name, verdict.name)});
    }
    return;
  }
  for (const auto& [mention, verdict] : judged) {
    if (verdict.companions.empty()) {
      const Level level = verdict.level == Level::Auto ? Level::Review : verdict.level;
      file.report(kEnvironmentRule, level, file.offset(mention->name), verdict.message, verdict.remedy);
    } else {
      add_companions(file, *mention, verdict, all);
    }
  }
}

const FileRule kCheckVariables([](FileCheck& file) {
  MentionsByName all;
  for (const Outline::Variable& variable : file.outline.variables) all[variable.name].push_back(&variable);
  for (const auto& [name, mentions] : all) check_variable(file, mentions, all);
});

}  // namespace
}  // namespace offramp
