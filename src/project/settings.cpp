#include "project/settings.h"

#include <format>

#include "project/file_kind.h"
#include "report/rule.h"
#include "source/config.h"
#include "source/lines.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

// Returns what is wrong with the entry, if anything.
std::string take_setting(Settings& settings, std::string_view key, const ConfigValue& value, const fs::path& folder) {
  if (key == "exclude") {
    settings.exclusions.push_back({value.text, folder});
  } else if (key == "ignore") {
    if (find_rule(value.text) == nullptr) return std::format("there is no rule `{}`", value.text);
    settings.ignored_rules.push_back(value.text);
  } else if (!one_of(key, {"to", "chip", "torch", "mode", "baseline"})) {
    return std::format("`{}` is unknown; choose from to, chip, torch, mode, exclude, ignore, baseline", key);
  } else if (value.path.back().is_item()) {
    return std::format("`{}` takes one value", key);
  } else if (key == "baseline") {
    settings.baseline = folder / value.text;
  } else {
    TargetChoice& target = settings.target;
    (key == "to" ? target.to : key == "chip" ? target.chip : key == "torch" ? target.torch : target.mode) = value.text;
  }
  return "";
}

// False if the file is missing, or is a pyproject.toml without our table.
bool read_settings(const fs::path& file, Settings& settings) {
  constexpr std::string_view kTable = "tool.offramp.";
  std::error_code missing;
  if (!fs::exists(fs::symlink_status(file, missing))) return false;
  const std::string text = read_text_file(file, size_limit(FileKind::Toml));
  const bool shared = file.filename() == "pyproject.toml";
  if (shared && !text.contains("offramp")) return false;
  bool found = !shared;
  try {
    for (const ConfigValue& value : read_toml(text)) {
      const std::string key = value.dotted_key();
      if (shared && !key.starts_with(kTable)) continue;
      found = true;
      const std::string fault =
          take_setting(settings, key.substr(key.starts_with(kTable) ? kTable.size() : 0), value, file.parent_path());
      if (!fault.empty()) throw ConfigError(fault, value.begin);
    }
  } catch (const ConfigError& error) {
    throw Error(std::format("{}:{}: {}", file.string(), Lines(text).line(error.offset), error.what()));
  }
  return found;
}

}  // namespace

Settings Settings::find(const fs::path& start) {
  Settings settings;
  std::error_code failure;
  fs::path folder = fs::canonical(start, failure);
  if (failure) fail_on_file("read", start, failure.value());
  while (!read_settings(folder / "offramp.toml", settings) && !read_settings(folder / "pyproject.toml", settings) &&
         !fs::exists(folder / ".git", failure) && folder.has_relative_path()) {
    folder = folder.parent_path();
  }
  return settings;
}

TargetChoice Settings::under(TargetChoice flags) const {
  if (!flags.to.empty() && !target.to.empty() && lower(flags.to) != lower(target.to)) return flags;
  for (const auto field : {&TargetChoice::to, &TargetChoice::chip, &TargetChoice::torch, &TargetChoice::mode}) {
    if ((flags.*field).empty()) flags.*field = target.*field;
  }
  return flags;
}

}  // namespace offramp
