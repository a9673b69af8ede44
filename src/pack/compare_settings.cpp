#include <algorithm>
#include <cmath>
#include <format>
#include <set>

#include "pack/judging.h"
#include "targets/table.h"
#include "util/text.h"

namespace offramp {
namespace {

Severity severity_named(std::string_view name) {
  return name == "error"     ? Severity::Error
         : name == "warning" ? Severity::Warning
         : name == "suspect" ? Severity::Suspect
                             : Severity::None;
}

// The first row that fits. The table's header explains the patterns.
const Row& policy_for(Section section, const std::string& key) {
  static const auto patterns = [] {
    std::vector<std::pair<std::string, const Row*>> all;
    for (const Row& row : table("pack/policy").rows()) {
      for (const std::string_view pattern : row.list("keys")) {
        const char* start = pattern.starts_with('^') ? "" : pattern.starts_with('.') ? "*" : "*[._]";
        all.emplace_back(start + std::string(pattern.substr(pattern.starts_with('^') ? 1 : 0)), &row);
      }
    }
    return all;
  }();
  std::string name = lower(key.substr(0, key.find('#')));
  if (section != Section::Hyperparameters) name = std::format("{}:{}", section_name(section), name);
  const auto fits = [&](const auto& pattern) { return fits_pattern(name, pattern.first); };
  return *std::find_if(patterns.begin(), patterns.end() - 1, fits)->second;
}

Stage stage_named(std::string_view name) {
  constexpr std::array<std::string_view, 11> kNames = {
      "arguments", "seed",      "layout",      "layer_type", "layer",   "optimizer_choice",
      "scheduler", "optimizer", "environment", "calls",      "observed"};
  return static_cast<Stage>(std::find(kNames.begin(), kNames.end() - 1, name) - kNames.begin());
}

// One spelling for values that mean the same, or that must differ between vendors.
std::string plain_value(std::string_view written) {
  std::string value = lower(trim(written));
  const std::string_view head = split(value, ':').front();
  if (one_of(head, {"cuda", "gpu", "npu", "hpu", "cpu", "ascend", "gaudi", "nccl", "hccl", "gloo"})) return "a device";
  if (one_of(value, {"", "null", "~"})) return "none";
  if (one_of(value, {"yes", "on"})) return "true";
  if (one_of(value, {"no", "off"})) return "false";
  for (const std::string_view fused : {"npufused", "fused"}) {
    if (value.starts_with(fused)) return value.substr(fused.size());
  }
  return value;
}

bool same_value(std::string_view bench, std::string_view cmp) {
  const std::string a = plain_value(bench), b = plain_value(cmp);
  const auto as_number = [](const std::string& text) {
    return text == "true" ? 1 : text == "false" ? 0 : number_in(text);
  };
  const std::optional<double> x = as_number(a), y = as_number(b);
  if (a == b || !x || !y || (is_digits(a) && is_digits(b))) return a == b;
  return std::abs(*x - *y) <= 1e-12 * std::abs(*x);
}

// For a model, `org/name` is its name on a hub.
bool looks_like_path(std::string_view key, const std::optional<std::string>& value) {
  if (!value) return false;
  const bool rooted = value->starts_with('/') || value->starts_with('.') || value->starts_with('~');
  if (key.contains("model")) return rooted;
  // Prompts, markup and patterns may hold a slash too.
  if (!rooted && value->find_first_of(" <>|\\") != std::string::npos) return false;
  const std::string extension = std::filesystem::path(*value).extension();
  return (value->contains("/") && !number_in(split(*value, '/').front())) ||
         one_of(extension, {".zip", ".pt", ".pth", ".ckpt", ".json", ".jsonl", ".yaml", ".yml", ".toml", ".txt", ".log",
                            ".csv", ".py"});
}

// 2.6.0 for 2.6.0+cu124.
std::string_view public_version(std::string_view version) { return version.substr(0, version.find('+')); }

bool is_cuda_package(const std::string& name) {
  const std::vector<Row>& rows = table("requirements").rows();
  return std::ranges::any_of(rows, [&](const Row& row) { return fits_pattern(name, row.key()); });
}

std::string_view last_name(std::string_view key) { return key.substr(key.rfind('.') + 1); }

// Gives a vendor's variable the name of its CUDA counterpart, and drops values that only repeat the default.
void pair_variables(Both<Facts>& settings) {
  const Table& known = table("pack/variables");
  for (Facts* side : {&settings.bench, &settings.cmp}) {
    std::erase_if(*side, [&](const auto& variable) {
      const Row* row = known.find(variable.first);
      return row != nullptr && same_value(variable.second, (*row)["default"]);
    });
  }
  const auto pair_up = [&](const std::string& cuda, const std::string& other, bool same_meaning) {
    for (const auto& [one, two] : {std::pair(&settings.bench, &settings.cmp), {&settings.cmp, &settings.bench}}) {
      if (!one->contains(cuda) || !two->contains(other) || (two->contains(cuda) && one->contains(other))) continue;
      two->try_emplace(cuda, same_meaning ? two->at(other) : one->at(cuda));
      if (!one->contains(other)) two->erase(other);
    }
  };
  for (const char* vendor : {"ascend/environment", "gaudi/environment"}) {
    for (const Row& row : table(vendor).rows()) {
      pair_up(std::string(row.key()), std::string(row["counterpart"]), row["relation"] == "rename");
    }
  }
  for (const Row& row : known.rows()) pair_up(std::string(row["stands_for"]), std::string(row.key()), true);
}

// The port turns a TF32 switch into the HF32 one, so that counts where it is not at its default.
void pair_switches(Facts& side) {
  for (const auto& [operation, usual] : {std::pair("matmul", "false"), {"conv", "true"}}) {
    const auto own = side.extract(std::format("switch.hf32_{}", operation));
    if (!own.empty() && own.mapped() != usual) side[std::format("switch.tf32_{}", operation)] = own.mapped();
  }
}

// A setting that one side alone has may stand under another name, or in another kind of file, on the other.
void pair_synonyms(Both<Facts>& settings, bool any_origin) {
  const auto meaning = [&](const std::string& key) {
    std::string name = lower(last_name(key));
    for (const Row& row : table("pack/synonyms").rows()) {
      if (row.lists("synonyms", name)) name = row.key();
    }
    return any_origin ? name : key.substr(0, key.rfind('.') + 1) + name;
  };
  std::map<std::string, std::string> alone;
  for (const auto& [key, value] : settings.cmp) {
    if (!settings.bench.contains(key)) alone.try_emplace(meaning(key), key);
  }
  for (const auto& [key, value] : settings.bench) {
    if (settings.cmp.contains(key)) continue;
    const auto other = alone.extract(meaning(key));
    if (!other.empty()) settings.cmp[key] = settings.cmp.extract(other.mapped()).mapped();
  }
}

bool has_key_with(const Facts& settings, const std::string& prefix) {
  const auto next = settings.lower_bound(prefix);
  return next != settings.end() && next->first.starts_with(prefix);
}

std::string setting_label(const Difference& difference, const Both<Facts>& settings) {
  const std::string& key = difference.key;
  const std::string name(last_name(key.substr(0, key.find('#')))), owner = key.substr(0, key.rfind('.'));
  if (difference.section == Section::Random) {
    const std::string subject = key.substr(key.find('.') + 1);
    if (key.starts_with("seed.")) return subject + "'s seed";
    return key.starts_with("calls.") ? "the number of calls of " + subject : key;
  }
  if (difference.section == Section::Pip || name == "type" || is_digits(name) || key.contains("(")) return key;
  const auto type = settings.bench.find(owner + ".type");
  if (name == "training") return "training (train or eval mode)";
  if (one_of(name, {"initial_lr", "init_learning_rate"})) return "lr";
  if (key.starts_with("function.")) return std::format("{}'s {}", last_name(owner), name);
  if (key.starts_with("optimizer") && one_of(name, {"tensors", "elements"})) return "the optimizer's number of " + name;
  if (key.starts_with("scaler")) return "the loss scaler's " + name;
  return type != settings.bench.end() && !type->second.starts_with('_') && difference.stage != Stage::Arguments
             ? type->second + "'s " + name
             : name;
}

class SettingsJudge {
 public:
  SettingsJudge(const PackPlace& place, const Both<Facts>& settings, const Circumstances& circumstances)
      : place_(place), settings_(settings), circumstances_(circumstances) {}

  void judge(Difference& difference) const {
    const Row& policy = policy_for(place_.section, difference.key);
    difference.stage = stage_named(policy["stage"]);
    difference.severity = std::min(rate(difference, policy), limit(difference));
    if (difference.key.starts_with("state.") && place_.step == kEverywhere) difference.moment = Moment::Generator;
    // A later rate follows from the first, and from the scheduler.
    if (difference.key.ends_with(".lr") && place_.step > 0) difference.stage = Stage::Observed;
    if (difference.key.starts_with("observed.")) difference.moment = Moment::Loss;
    difference.label = setting_label(difference, settings_);
  }

 private:
  [[nodiscard]] Severity rate(const Difference& difference, const Row& policy) const {
    const bool alone = !difference.bench || !difference.cmp;
    Severity severity = severity_named(policy[alone ? "alone" : "differs"]);
    const Row* rules = &policy;
    if (const Row* variable = table("pack/variables").find(difference.key)) {
      severity = severity_named((*variable)["differs"]);
      rules = alone ? variable : nullptr;
    }
    if (circumstances_.other_vendor && rules != nullptr && !(*rules)["between_vendors"].empty()) {
      severity = std::min(severity, severity_named((*rules)["between_vendors"]));
    }
    return severity;
  }

  // The most that the values themselves allow.
  [[nodiscard]] Severity limit(const Difference& difference) const {
    const std::string& key = difference.key;
    const auto& [bench, cmp] = std::tie(difference.bench, difference.cmp);
    if (place_.section == Section::Pip) {
      if (is_cuda_package(key) || (bench && cmp && public_version(*bench) == public_version(*cmp)))
        return Severity::None;
      const auto minor = [](const std::string& version) { return version.substr(0, version.rfind('.')); };
      if (key == "python" && bench && cmp && minor(*bench) == minor(*cmp)) return Severity::Suspect;
    }
    if (!bench || !cmp) {
      const bool is_variable = place_.section == Section::Env && place_.rank == kEverywhere;
      if (circumstances_.mixed && !is_variable) return Severity::None;
      if (!is_variable && one_of(plain_value(bench ? *bench : *cmp), {"none", "false", "a device"}))
        return Severity::None;
    } else if (key == "observed.first_loss") {
      const double a = number_in(*bench).value_or(0), b = number_in(*cmp).value_or(0);
      const double tolerance = circumstances_.other_rounding ? 3e-2 : 1e-4;
      // Other random numbers can move one batch's loss far, but not by orders of magnitude.
      const double most =
          circumstances_.device_draws ? 1 + 10 * std::min(std::abs(a), std::abs(b)) : tolerance * std::abs(a);
      if (std::isfinite(a - b) && std::abs(a - b) <= most) return Severity::None;
    }
    if (place_.section == Section::Env) return Severity::Error;
    if (looks_like_path(key, bench) || looks_like_path(key, cmp)) return Severity::Suspect;
    // Parsed arguments say it better: they hold the defaults too.
    const bool parsed = has_key_with(settings_.bench, "args.") && has_key_with(settings_.cmp, "args.");
    if (!key.starts_with("command.")) return Severity::Error;
    // A word with no flag before it is most often a folder.
    const bool is_bare_word = is_digits(last_name(key)) && !number_in(bench.value_or(cmp.value_or("")));
    return parsed ? Severity::None : is_bare_word ? Severity::Suspect : Severity::Error;
  }

  const PackPlace& place_;
  const Both<Facts>& settings_;
  const Circumstances& circumstances_;
};

}  // namespace

void compare_settings(const PackPlace& place, Both<Facts> settings, const Circumstances& circumstances,
                      std::vector<Difference>& differences) {
  if (settings.bench == settings.cmp) return;
  if (place.section == Section::Env && place.rank == kEverywhere) pair_variables(settings);
  if (place.section == Section::Env && circumstances.other_vendor) {
    pair_switches(settings.bench);
    pair_switches(settings.cmp);
  }
  if (place.section == Section::Hyperparameters && place.rank == kEverywhere) {
    pair_synonyms(settings, false);
    if (circumstances.mixed) pair_synonyms(settings, true);
  }
  const SettingsJudge judge(place, settings, circumstances);
  const auto add = [&](const std::string& key, std::optional<std::string> bench, std::optional<std::string> cmp) {
    Difference difference{place.section, key, std::move(bench), std::move(cmp)};
    difference.step = place.step;
    judge.judge(difference);
    if (difference.severity != Severity::None) differences.push_back(std::move(difference));
  };
  for (const auto& [key, value] : settings.bench) {
    const auto other = settings.cmp.find(key);
    if (other == settings.cmp.end()) {
      add(key, value, std::nullopt);
    } else if (value != other->second && !same_value(value, other->second)) {
      add(key, value, other->second);
    }
  }
  for (const auto& [key, value] : settings.cmp) {
    if (!settings.bench.contains(key)) add(key, std::nullopt, value);
  }
}

}  // namespace offramp
