#include "pack/msprobe.h"

#include <algorithm>
#include <format>

#include "pack/packages.h"
#include "pack/secrets.h"
#include "source/lines.h"
#include "util/text.h"

namespace offramp {
namespace {

// A stack reads "[File PATH, line N, in FUNCTION, SOURCE, File ...]", with the innermost frame last.
Facts msprobe_calls(const Entry& entry, bool only_users) {
  std::map<std::string, double> counts;
  Facts calls;
  for (const auto& [key, value] : entry.settings) {
    if (!key.ends_with(".count")) continue;
    const std::string item = key.substr(0, key.rfind('.')), name = item.substr(0, item.rfind('.'));
    const std::string stack = entry.setting(item + ".stack");
    const std::vector<std::string_view> frame = split(std::string_view(stack).substr(stack.rfind("File ") + 1), ',');
    if (only_users && frame.front().contains("-packages/")) continue;
    calls["calls." + name] = std::format("{}", counts[name] += number_in(value).value_or(0));
    if (frame.size() > 1) {
      calls.try_emplace("site." + name, std::format("{}:{}", split(frame[0], '/').back(), split(frame[1], ' ').back()));
    }
  }
  return calls;
}

Facts msprobe_hyperparameters(const Facts& settings) {
  Facts renamed;
  for (const auto& [key, value] : settings) {
    const std::string name = "command." + replace_all(key, "-", "_");
    // It takes the flag after a switch for the switch's value.
    renamed[name] = value.starts_with("--") ? "true" : value;
  }
  Secrets secrets;
  secrets.learn(renamed);
  return secrets.removed_from(renamed);
}

}  // namespace

bool is_msprobe_member(std::string_view name, const PackPlace& place) {
  switch (place.section) {
    case Section::Env:
    case Section::Pip:
      return name == section_name(place.section);
    case Section::Hyperparameters:
      return name.ends_with(".json") && place.rank == kEverywhere && place.step == kEverywhere;
    case Section::Random:
      return name.ends_with(".json") && place.rank != kEverywhere && place.step == kEverywhere;
    default:
      return name.ends_with(".json") && place.rank != kEverywhere && place.step != kEverywhere;
  }
}

bool msprobe_keeps_secrets(Section section) { return section == Section::Env || section == Section::Hyperparameters; }

Entry msprobe_packages(std::string_view text) {
  Entry entry;
  for (const std::string_view line : split(without_bom(text), '\n')) {
    if (!line.contains("=")) continue;
    entry.settings.try_emplace(package_key(trim(line.substr(0, line.find('=')))),
                               trim(line.substr(line.rfind('=') + 1)));
  }
  return entry;
}

void convert_from_msprobe(Section section, bool beside_ours, Entry& entry) {
  if (section == Section::Env) entry.settings = kept_variables(entry.settings);
  if (section == Section::Hyperparameters) entry.settings = msprobe_hyperparameters(entry.settings);
  if (section == Section::Random) entry.settings = msprobe_calls(entry, beside_ours);
  if (section == Section::Dataset || section == Section::Weights) entry.settings.clear();
}

}  // namespace offramp
