#include "pack/pack.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>
#include <set>

#include "pack/msprobe.h"
#include "util/files.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr const char* kManifestFile = "manifest.json";
constexpr std::string_view kFormatName = "offramp-pack";

std::string member_name(const PackPlace& place) {
  std::string name(section_name(place.section));
  if (place.rank != kEverywhere) name += std::format("/rank{}", place.rank);
  if (place.step != kEverywhere) name += std::format("/step{}", place.step);
  return name + ".json";
}

// Both tools name a file by its section, then its rank and step in either order.
std::optional<PackPlace> place_of_member(std::string_view name) {
  if (name.ends_with(".json")) name.remove_suffix(5);
  const std::vector<std::string_view> parts = split(name, '/');
  const std::optional<Section> section = section_named(parts.front());
  if (!section) return std::nullopt;
  PackPlace place{*section};
  for (const std::string_view part : parts) {
    if (part.size() < 5 || part.size() > 11 || !is_digits(part.substr(4))) continue;
    if (part.starts_with("rank")) place.rank = std::stoi(std::string(part.substr(4)));
    if (part.starts_with("step")) place.step = std::stoi(std::string(part.substr(4)));
  }
  return place;
}

// What data-parallel, sharding and compiling wrappers put into a name.
std::string without_wrappers(const std::string& key) {
  if (!key.contains("module.") && !key.contains("_orig_mod.")) return key;
  const size_t start = key.find('/') + 1;
  std::vector<std::string_view> parts = split(std::string_view(key).substr(start), '.');
  const auto is_wrapper = [](std::string_view part) {
    return one_of(part, {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"});
  };
  parts.erase(std::remove_if(parts.begin(), parts.end() - 1, is_wrapper), parts.end() - 1);
  return key.substr(0, start) + join(parts, ".");
}

void strip_wrappers(const PackPlace& place, Entry& entry) {
  if (place.section == Section::Weights) {
    for (TensorFacts& tensor : entry.tensors) tensor.key = without_wrappers(tensor.key);
  } else if (place.section == Section::Hyperparameters && place.rank != kEverywhere) {
    Facts inner;
    std::erase_if(entry.settings, [&](const auto& setting) {
      std::string key = without_wrappers(setting.first);
      return key != setting.first && (inner[std::move(key)] = setting.second, true);
    });
    entry.add({.settings = std::move(inner)});
  }
}

}  // namespace

std::optional<Section> section_named(std::string_view name) {
  const auto* found = std::ranges::find(kSectionNames, name);
  if (found == kSectionNames.end()) return std::nullopt;
  return static_cast<Section>(found - kSectionNames.begin());
}

void write_pack(const std::filesystem::path& path, const Manifest& manifest, const PackEntries& entries) {
  std::map<std::string, std::string> files;
  for (const auto& [place, entry] : entries) files[member_name(place)] = format_entry(entry);
  const nlohmann::ordered_json members = {{"format", kFormatName},
                                          {"version", kPackVersion},
                                          {"has_command", manifest.has_command},
                                          {"steps", manifest.steps},
                                          {"command_status", manifest.command_status},
                                          {"problems", printable(manifest.problems)},
                                          {"producer", "offramp " OFFRAMP_VERSION}};
  files[kManifestFile] = members.dump(0);
  write_zip(path, files);
}

Pack::Pack(const std::filesystem::path& path) : zip_(path), is_msprobe_(!zip_.members().contains(kManifestFile)) {
  if (!is_msprobe_) read_manifest();
  for (const auto& [name, member] : zip_.members()) {
    const std::optional<PackPlace> place = place_of_member(name);
    if (!place || !(is_msprobe_ ? is_msprobe_member(name, *place) : member_name(*place) == name)) continue;
    const bool is_batch = is_msprobe_ && place->section == Section::Dataset;
    places_[*place].push_back({name, is_batch ? "micro0/call0/" : ""});
    if (is_msprobe_ && place->rank != kEverywhere) manifest_.has_command = true;
  }
  if (places_.empty()) zip_.refuse("it is no pack of offramp's or msprobe's, or it is empty");
}

void Pack::read_manifest() {
  const Entry entry = parse(kManifestFile, zip_.read(kManifestFile));
  const std::string version = entry.setting("version");
  if (number_in(version) > kPackVersion) {
    zip_.refuse(std::format("its format version {} is newer than this offramp reads ({}); upgrade offramp", version,
                            kPackVersion));
  }
  if (entry.setting("format") != kFormatName || whole_number(version).value_or(0) < 1) {
    zip_.refuse("its manifest names no format version of an offramp pack");
  }
  manifest_ = {entry.setting("has_command") != "false", whole_number(entry.setting("steps")).value_or(0),
               whole_number(entry.setting("command_status")).value_or(0), entry.setting("problems")};
}

Entry Pack::parse(const std::string& member, std::string text) const {
  std::optional<Entry> entry = parse_entry(std::move(text));
  if (!entry) zip_.refuse(std::format("`{}` is damaged: it is no JSON object, or nests too deeply", member));
  return std::move(*entry);
}

Entry Pack::read(const PackPlace& place) const {
  Entry entry;
  const auto sources = places_.find(place);
  if (sources == places_.end()) return entry;
  for (const auto& [member, prefix] : sources->second) {
    std::string text = zip_.read(member);
    const bool may_hold_secrets = is_msprobe_ && msprobe_keeps_secrets(place.section);
    if (!may_hold_secrets) copy_member(member, text);
    Entry part = is_msprobe_ && place.section == Section::Pip ? msprobe_packages(text) : parse(member, std::move(text));
    if (is_msprobe_) convert_from_msprobe(place.section, is_aligned_, part);
    if (may_hold_secrets) copy_member(member, format_entry(part));
    for (TensorFacts& tensor : part.tensors) tensor.key.insert(0, prefix);
    if (sources->second.size() == 1) entry = std::exchange(part, {});
    entry.add(std::move(part));
  }
  strip_wrappers(place, entry);
  return entry;
}

void Pack::align_with(const Pack& ours) {
  is_aligned_ = true;
  std::map<int, std::vector<std::pair<int, std::string>>> calls;  // by rank: the step and the prefix
  for (const auto& [place, sources] : ours.places()) {
    if (place.section != Section::Dataset || place.step == kEverywhere) continue;
    std::set<std::string> seen;
    for (const TensorFacts& tensor : ours.read(place).tensors) {
      const std::string prefix = tensor.key.substr(0, tensor.key.find('/', tensor.key.find('/') + 1) + 1);
      if (prefix.contains("/call") && seen.insert(prefix).second) calls[place.rank].emplace_back(place.step, prefix);
    }
  }
  for (auto& [rank, list] : calls) list.emplace_back(list.back().first + 1, "micro0/call0/");
  std::map<PackPlace, std::vector<Source>> aligned;
  for (const auto& [place, sources] : places_) {
    const auto list = calls.find(place.rank);
    if (place.step == kEverywhere || list == calls.end()) {
      aligned[place] = sources;
    } else if (place.step < std::ssize(list->second)) {
      const auto& [step, prefix] = list->second[place.step];
      std::vector<Source>& gathered = aligned[{place.section, place.rank, step}];
      if (place.section == Section::Dataset) gathered.push_back({sources.front().member, prefix});
      if (gathered.empty()) gathered = sources;
    }
  }
  places_ = std::move(aligned);
}

void Pack::copy_to(const std::filesystem::path& folder) {
  copy_folder_ = folder;
  for (const auto& [name, member] : zip_.members()) {
    const std::optional<PackPlace> place = place_of_member(name);
    const bool is_known = place && (is_msprobe_ ? is_msprobe_member(name, *place) : has(*place));
    if (is_known || name == kManifestFile) copied_[name];
  }
}

void Pack::copy_member(const std::string& member, std::string_view text) const {
  const auto once = copied_.find(member);
  if (once == copied_.end()) return;
  std::call_once(once->second, [&] {
    const std::filesystem::path path = copy_folder_ / member;
    make_folder(path.parent_path());
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    errno = file < 0 ? errno : ENOSPC;
    const bool written = file >= 0 && write(file, text.data(), text.size()) == std::ssize(text);
    const int code = errno;
    close(file);
    if (!written) fail_on_file("write", path, code);
  });
}

void Pack::finish_copy() const {
  for (const auto& [member, once] : copied_) {
    if (std::filesystem::exists(copy_folder_ / member)) continue;
    const std::optional<PackPlace> place = place_of_member(member);
    if (place && is_msprobe_ && msprobe_keeps_secrets(place->section)) {
      static_cast<void>(read(*place));
    } else {
      copy_member(member, zip_.read(member));
    }
  }
}

}  // namespace offramp
