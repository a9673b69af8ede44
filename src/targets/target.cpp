#include "targets/target.h"

#include <algorithm>
#include <format>

#include "util/error.h"
#include "util/spelling.h"
#include "util/text.h"

namespace offramp {
namespace {

std::vector<std::string> keys_of(const Table& rows) {
  std::vector<std::string> keys;
  for (const Row& row : rows.rows()) keys.emplace_back(row.key());
  return keys;
}

const Row& choose_row(std::string_view flag, std::string_view name, const std::string& value) {
  const Row* row = table(name).find(lower(value));
  if (row == nullptr) {
    throw Error(std::format("{} {} is unknown; {}", flag, value, suggest_among(value, keys_of(table(name)))));
  }
  return *row;
}

TorchVersion choose_torch(const Target& target, const std::string& value) {
  const Table& releases = target.data("releases");
  if (value.empty()) return TorchVersion::parse(releases.rows().back().key());
  const TorchVersion version = TorchVersion::parse(value);
  if (releases.find(version.text()) == nullptr) {
    throw Error(std::format("--torch {} is not known for {}; choose from {}", value, target.title(),
                            join(keys_of(releases), ", ")));
  }
  return version;
}

Mode choose_mode(Vendor vendor, const std::string& value) {
  if (value.empty() || value == "eager") return Mode::Eager;
  if (value != "compile" && value != "lazy") {
    throw Error(std::format("--mode {} is unknown; {}", value, suggest_among(value, {"eager", "compile", "lazy"})));
  }
  if (vendor != Vendor::Gaudi) throw Error(std::format("--mode {} needs --to gaudi", value));
  return value == "lazy" ? Mode::Lazy : Mode::Compile;
}

// A portable port runs on each vendor's newest release that is no newer than --torch.
void choose_members(Target& portable, const TargetChoice& choice) {
  const Row* chip = choice.chip.empty() ? nullptr : &choose_row("--chip", "chips", choice.chip);
  for (const char* name : {"ascend", "gaudi"}) {
    Target member =
        Target::choose({.to = name, .chip = chip != nullptr && (*chip)["target"] == name ? choice.chip : ""});
    if (!choice.torch.empty()) member.torch = std::min(member.torch, TorchVersion::parse(choice.torch));
    portable.torch = std::max(portable.torch, member.torch);
    portable.members.push_back(member);
  }
  if (!choice.torch.empty()) portable.torch = choose_torch(portable.members.front(), choice.torch);
}

}  // namespace

TorchVersion TorchVersion::parse(std::string_view text) {
  const auto parts = split(text, '.');
  const auto is_number = [](std::string_view part) { return is_digits(part) && part.size() < 5; };
  if (parts.size() < 2 || parts.size() > 3 || !std::ranges::all_of(parts, is_number)) {
    throw Error(std::format("--torch {} is not a version such as 2.7 or 2.7.1", text));
  }
  return {std::stoi(std::string(parts[0])), std::stoi(std::string(parts[1]))};
}

std::string TorchVersion::text() const { return std::format("{}.{}", major, minor); }

Target Target::choose(const TargetChoice& choice) {
  if (choice.to.empty())
    throw Error(std::format("--to is required; choose from {}", join(keys_of(table("targets")), ", ")));
  Target target;
  target.facts = &choose_row("--to", "targets", choice.to);
  target.vendor = target.name() == "ascend"  ? Vendor::Ascend
                  : target.name() == "gaudi" ? Vendor::Gaudi
                                             : Vendor::Portable;
  target.mode = choose_mode(target.vendor, choice.mode);
  if (target.vendor == Vendor::Portable) {
    choose_members(target, choice);
    return target;
  }
  target.chip =
      &choose_row("--chip", "chips", choice.chip.empty() ? std::string((*target.facts)["chip"]) : choice.chip);
  if ((*target.chip)["target"] != target.name()) {
    throw Error(std::format("--chip {} needs --to {}", choice.chip, (*target.chip)["target"]));
  }
  target.torch = choose_torch(target, choice.torch);
  return target;
}

std::vector<const Target*> Target::vendors() const {
  if (members.empty()) return {this};
  std::vector<const Target*> all;
  all.reserve(members.size());
  for (const Target& member : members) all.push_back(&member);
  return all;
}

const Table& Target::data(std::string_view topic) const { return table(std::format("{}/{}", name(), topic)); }

}  // namespace offramp
