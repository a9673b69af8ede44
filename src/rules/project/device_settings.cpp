
#include <algorithm>
#include <format>

#include "rules/project/check.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kDeviceSetting({
    .id = "device-setting",
    .title = "A config or command line that asks for CUDA",
    .reason = "The value reaches the training code at run time, where no rewrite of the Python can see it.",
    .example = "# train.yaml\ndevice: cuda:0\n",
    .source = "torch-npu,gaudi-bridge",
});

bool names_device(std::string_view value, std::string_view device) {
  if (!value.starts_with(device)) return false;
  value.remove_prefix(device.size());
  return value.empty() || (value.starts_with(':') && (is_digits(value.substr(1)) || value.substr(1).starts_with('$')));
}

bool is_device_key(std::string_view key) {
  const std::string_view last = split(key, '.').back();
  return one_of(last, {"device", "devices", "device_type", "device_name", "device_map", "map_location"}) ||
         last.ends_with("_device") || key_ends_with(key, "device.type") || key.contains("device_map.");
}

// Keys whose values only label something, and Lightning's, which has a rule of its own.
bool is_label_key(std::string_view key) {
  const std::string_view last = split(split(key, '.').back(), '_').back();
  return one_of(last, {"name", "tag", "tags", "label", "labels", "keywords", "title", "description", "path", "dir",
                       "folder", "group", "project", "suffix", "prefix", "accelerator", "markers"});
}

void rewrite_device(FileCheck& file, std::string_view value) {
  const Target& target = file.target;
  const std::string_view index = value.substr(std::string_view("cuda").size());
  const bool loses_index = target.vendor == Vendor::Gaudi && !one_of(index, {"", ":0"});
  const std::string device = std::format("{}{}", target.device(), loses_index ? ":0" : index);
  file.edit(kDeviceSetting, value, std::format("`{}` is `{}` on {}", value, device, target.title()),
            std::format("Write `{}`.", device), {file.replacing(value, device)});
  if (loses_index) {
    file.report(kDeviceSetting, Level::Review, file.offset(value),
                std::format("`{}` no longer chooses a card: a process has one, which it sees as `{}`", value, device),
                "Set HLS_MODULE_ID for this process, unless the first free card will do.");
  }
}

void check_device(FileCheck& file, const Outline::Setting& setting) {
  const Target& target = file.target;
  const uint32_t offset = file.offset(setting.value);
  const bool proven = setting.proven && is_device_key(setting.key) && names_device(setting.value, "cuda");
  if (target.vendor == Vendor::Portable) {
    // A portable script translates what argparse hands it.
    const bool may_work = !proven || setting.origin == Outline::Setting::Origin::Flag;
    file.report(kDeviceSetting, may_work ? Level::Review : Level::Manual, offset,
                std::format("`{}` is `{}` on every machine", setting.key, setting.value),
                "Unless argparse declares this option, leave the choice to the script or set it for each machine.");
  } else if (proven) {
    rewrite_device(file, setting.value);
  } else {
    file.report(
        kDeviceSetting, Level::Review, offset,
        std::format("`{}` is `{}`, which may name a PyTorch device", setting.key, setting.value),
        std::format("If it does, write `{}` for `cuda` here and wherever the value is compared.", target.device()));
  }
}

const FileRule kCheckDevices([](FileCheck& file) {
  const auto& settings = file.outline.settings;
  std::set<std::string_view> branched;  // keys that are given the target's device too
  for (const Outline::Setting& setting : settings) {
    for (const Target* vendor : file.target.vendors()) {
      if (names_device(setting.value, vendor->device())) branched.insert(setting.key);
    }
  }
  for (const Outline::Setting& setting : settings) {
    if (!lower(setting.value).contains("cuda") || branched.contains(setting.key)) continue;
    const bool chooses_a_file = setting.origin == Outline::Setting::Origin::Override &&
                                file.project.config_groups.contains(std::format("{}/{}", setting.key, setting.value));
    const bool suspect =
        is_device_key(setting.key) || (names_device(setting.value, "cuda") && !is_label_key(setting.key));
    if (suspect && !chooses_a_file) check_device(file, setting);
  }
});

}  // namespace
}  // namespace offramp
