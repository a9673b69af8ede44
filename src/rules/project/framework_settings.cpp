
#include <algorithm>
#include <format>

#include "rules/project/check.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kFrameworkSetting({
    .id = "framework-setting",
    .title = "A framework's setting that needs a GPU",
    .reason = "DeepSpeed, Accelerate, Lightning and Transformers have options that rest on CUDA kernels.",
    .example = "# trainer.yaml\naccelerator: gpu\n",
    .source = "ecosystem",
});

bool row_describes(const Row& row, const Outline::Setting& setting, const std::string& value) {
  const auto keys = split(row.key(), ',');
  const auto fits_key = [&](std::string_view key) { return key_ends_with(setting.key, key); };
  if (std::ranges::none_of(keys, fits_key)) return false;
  const auto values = row.list("values");
  return std::ranges::any_of(values, [&](std::string_view item) { return fits_pattern(value, item); });
}

bool row_applies(const Row& row, const Target& vendor) {
  const bool lacks_bfloat16 = (*vendor.chip)["bfloat16"] == "no";
  return row.lists("targets", vendor.name()) || (lacks_bfloat16 && row.lists("targets", "no_bfloat16"));
}

const FileRule kCheckFrameworkSettings([](FileCheck& file) {
  if (file.outline.settings.empty()) return;
  static const Table& known = table("settings");
  const std::vector<const Target*> vendors = file.target.vendors();
  for (const Outline::Setting& setting : file.outline.settings) {
    const bool bare_flag = setting.value.empty() && setting.origin == Outline::Setting::Origin::Flag;
    const std::string value = bare_flag ? "true" : lower(setting.value);
    for (const Row& row : known.rows()) {
      if (!row_describes(row, setting, value)) continue;
      std::vector<std::string_view> titles;
      for (const Target* vendor : vendors) {
        if (row_applies(row, *vendor)) titles.push_back(vendor->title());
      }
      if (titles.empty()) continue;
      const bool certain = setting.proven && row["level"] == "manual";
      file.report(kFrameworkSetting, certain ? Level::Manual : Level::Review, file.offset(setting.value),
                  std::format("`{}: {}` on {}: {}", setting.key, value, join(titles, " and "), row["problem"]),
                  std::string(row["remedy"]));
    }
  }
});

}  // namespace
}  // namespace offramp
