// The driver, and the devices that it shows.
#include <algorithm>
#include <format>

#include "cluster/devices.h"
#include "doctor/examination.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr int kToolSeconds = 20;

std::string driver_tool(const Examination& exam) {
  const std::filesystem::path on_path = find_program(exam.fact("tool"));
  return on_path.empty() ? installed_path(std::format("{}.tool_paths", exam.target.name())) : on_path;
}

// Ascend numbers what it shows from 0. Gaudi's module ids are those of the whole server, even in a container.
std::set<int> present_devices(const Examination& exam) {
  std::set<int> ids;
  if (exam.target.vendor == Vendor::Gaudi) {
    const ToolOutput listed = run_tool({driver_tool(exam), "-Q", "module_id", "-f", "csv,noheader"}, kToolSeconds);
    for (const std::string_view line : split(listed.text, '\n')) {
      if (const auto id = whole_number(trim(line))) ids.insert(*id);
    }
    if (!ids.empty()) return ids;
  }
  for (int id = 0; id < std::ssize(exam.driver.cards); ++id) ids.insert(id);
  return ids;
}

void check_visible(Examination& exam) {
  const std::string name = visible_variable(exam.target);
  try {
    const auto visible = visible_devices(exam.target);
    if (!visible) return;
    const std::set<int> present =
        exam.driver.cards.empty() ? std::set(visible->begin(), visible->end()) : present_devices(exam);
    for (const int device : *visible) {
      if (present.contains(device)) continue;
      return exam.add(Health::Fail, "visible-devices",
                      std::format("{} names device {}, but there are only {}", name, device, device_list_text(present)),
                      std::format("export {}={}", name, device_list_text(present)));
    }
    exam.add(Health::Pass, "visible-devices",
             std::format("{} leaves {}", name, counted(std::ssize(*visible), "device")));
  } catch (const Error& fault) {
    exam.add(Health::Fail, "visible-devices", fault.what(), "unset " + name);
  }
}

}  // namespace

std::string chip_named(const Target& target, std::string_view name) {
  const std::string whole(name), model(name.substr(name.starts_with("Ascend") ? 6 : 0));
  for (const Row& row : table("servers").rows()) {
    const Row& chip = *table("chips").find(row.key());
    const auto matches = [&](std::string_view pattern) {
      const std::string glob(pattern);
      return fits_pattern(whole, glob) || fits_pattern(model, glob);
    };
    if (chip["target"] == target.name() &&
        (chip["device_name"] == name || std::ranges::any_of(row.list("names"), matches)))
      return std::string(row.key());
  }
  return "";
}

void check_driver(Examination& exam) {
  const bool on_ascend = exam.target.vendor == Vendor::Ascend;
  const std::string tool = driver_tool(exam);
  if (tool.empty()) {
    return exam.add(Health::Fail, "driver",
                    std::format("{} is missing, so the driver is not installed or not mounted into this container",
                                exam.fact("tool")),
                    exam.fact("install_driver"));
  }
  const ToolOutput output =
      run_tool(on_ascend ? std::vector<std::string>{tool, "info"} : std::vector{tool}, kToolSeconds);
  if (!output.fault.empty()) {
    return exam.add(Health::Fail, "driver", std::format("{} fails ({})", exam.fact("tool"), output.fault),
                    exam.fact("install_driver"));
  }
  exam.has_driver = true;
  exam.driver = (on_ascend ? parse_npu_smi : parse_hl_smi)(output.text);
  exam.add(Health::Pass, "driver", exam.driver.version.empty() ? exam.fact("tool") + " answers" : exam.driver.version);
  const std::string chip = exam.driver.cards.empty() ? "" : chip_named(exam.target, exam.driver.cards.front().name);
  if (chip.empty() || chip == exam.target.chip->key()) return;
  if (!exam.choice.chip.empty()) {
    return exam.add(Health::Fail, "chip",
                    std::format("the devices are {}, not {}", ServerLimits(chip).title, (*exam.target.chip)["title"]),
                    std::format("offramp doctor --to {} --chip {}", exam.target.name(), chip));
  }
  exam.target.chip = table("chips").find(chip);
}

void check_cards(Examination& exam) {
  const std::vector<Card>& cards = exam.driver.cards;
  const auto is_sick = [](const Card& card) { return !one_of(upper(card.health), {"", "OK"}); };
  if (!exam.has_driver) {
    exam.add(Health::Skipped, "devices", "they cannot be seen without the driver");
  } else if (cards.empty()) {
    exam.add(Health::Fail, "devices", exam.fact("tool") + " shows no device; a container must be started with them",
             exam.fact("pass_devices"));
  } else if (const auto sick = std::ranges::find_if(cards, is_sick); sick != cards.end()) {
    exam.add(upper(sick->health) == "WARNING" ? Health::Warning : Health::Fail, "devices",
             std::format("the health of NPU {} is {}", sick->id, sick->health),
             std::format("{} info -t health -i {} -c 0", exam.fact("tool"), sick->id));
  } else {
    exam.add(Health::Pass, "devices", std::format("{} x {}", cards.size(), cards.front().name));
  }
  check_visible(exam);
}

}  // namespace offramp
