#include "pack/comparison.h"

#include <algorithm>
#include <atomic>
#include <format>
#include <set>
#include <unordered_map>

#include "pack/judging.h"
#include "util/parallel.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr size_t kMostListings = 10'000;

Section section_at(size_t index) { return static_cast<Section>(index); }

// The kind of device that the machine's variables suggest.
std::string_view suggested_device(const Entry& variables) {
  std::string names = " " + variables.setting("others");
  if (names.contains(" HCCL_") && !names.contains(" HABANA")) return "npu";
  for (const auto& [name, value] : variables.settings) names += " " + name;
  return names.contains(" HABANA") || names.contains(" PT_HPU") ? "hpu" : names.contains("ASCEND") ? "npu" : "";
}

// A simulated device computes and draws numbers as the CPU does, though it autocasts in its own way.
std::string hardware_of(const Entry& switches) {
  const std::string type = switches.setting("device.type");
  return !type.empty() && switches.setting("device.simulated") == "true" ? "cpu" : type;
}

// What either run computes with fewer bits than float32 has.
std::string coarse_arithmetic(const Both<Entry>& switches, const Entry& layers) {
  const bool convolves = std::ranges::any_of(layers.settings, [](const auto& setting) {
    return setting.first.ends_with(".type") && setting.second.contains("Conv");
  });
  std::set<std::string> kinds;
  for (const Entry* side : {&switches.bench, &switches.cmp}) {
    if (!one_of(side->setting("switch.autocast"), {"", "off"})) kinds.insert("autocast");
    for (const auto& [hardware, format] : {std::pair("cuda", "tf32"), {"npu", "hf32"}}) {
      const auto is_on = [&](std::string_view operation) {
        return hardware_of(*side) == hardware &&
               side->setting(std::format("switch.{}_{}", format, operation)) == "true";
      };
      if (is_on("matmul")) kinds.insert(upper(format) + " matrix products");
      if (is_on("conv") && convolves) kinds.insert(upper(format) + " convolutions");
    }
  }
  return join(kinds, " and ");
}

bool share_a_name(const Both<Entry>& entries) {
  const auto name = [](const auto& setting) { return setting.first.substr(setting.first.rfind('.') + 1); };
  std::set<std::string> names;
  for (const auto& setting : entries.bench.settings) names.insert(name(setting));
  return std::ranges::any_of(entries.cmp.settings, [&](const auto& setting) { return names.contains(name(setting)); });
}

class Comparer {
 public:
  Comparer(const Pack& bench, const Pack& cmp) : packs_{bench, cmp}, variables_(read({Section::Env})) {
    for (const auto& [pack, ranks] : {std::pair(&bench, &ranks_.bench), {&cmp, &ranks_.cmp}}) {
      for (const auto& [place, sources] : pack->places()) {
        if (place.rank != kEverywhere) ranks->insert(place.rank);
        if (bench.has(place) && cmp.has(place)) in_both_[place.rank].insert(place);
      }
    }
  }

  Comparison run() {
    std::set_union(ranks_.bench.begin(), ranks_.bench.end(), ranks_.cmp.begin(), ranks_.cmp.end(),
                   std::back_inserter(result_.ranks));
    for (const int rank : result_.ranks) in_both_[rank];
    const Circumstances shared = circumstances_of(kEverywhere);
    compare_shared(shared);
    parallel_for(result_.ranks.size(), 0, [&](size_t i) { compare_rank(result_.ranks[i]); });
    std::sort(found_.begin(), found_.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    std::vector<Difference> differences;
    for (auto& [origin, difference] : found_) {
      std::sort(difference.ranks.begin(), difference.ranks.end());
      differences.push_back(std::move(difference));
    }
    explain_differences(differences, shared, result_);
    for (Difference& difference : differences) {
      Comparison::Check& check = result_.check(difference.section);
      check.status = std::max(check.status, difference.severity == Severity::Error ? Status::Error : Status::Warning);
      check.differences.push_back(std::move(difference));
    }
    for (size_t i = 0; i < result_.checks.size(); ++i) conclude(section_at(i));
    for (auto& [rank, rows] : listings_) {
      if (listed_ <= kMostListings) std::move(rows.begin(), rows.end(), std::back_inserter(result_.listings));
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] Both<Entry> read(const PackPlace& place) const {
    return {packs_.bench.read(place), packs_.cmp.read(place)};
  }

  [[nodiscard]] Circumstances circumstances_of(int rank) const {
    Circumstances result{.mixed = packs_.bench.is_msprobe() != packs_.cmp.is_msprobe()};
    const bool is_shared = rank == kEverywhere;
    if (is_shared && !result_.ranks.empty()) rank = result_.ranks.front();
    Both<Entry> switches = read({Section::Env, rank});
    if (!packs_.bench.has({Section::Env, rank}) || !packs_.cmp.has({Section::Env, rank})) switches = {};
    result.other_vendor = switches.bench.setting("device.type") != switches.cmp.setting("device.type");
    if (is_shared || switches.bench.settings.empty()) {
      result.other_vendor =
          result.other_vendor || suggested_device(variables_.bench) != suggested_device(variables_.cmp);
    }
    const bool other_hardware = hardware_of(switches.bench) != hardware_of(switches.cmp) ||
                                (result.other_vendor && hardware_of(switches.bench) != "cpu");
    result.other_rounding =
        other_hardware || (result.other_vendor && !one_of(switches.bench.setting("switch.autocast"), {"", "off"}));
    if (is_shared && result.other_rounding) {
      const Entry layers = packs_.bench.read({Section::Hyperparameters, rank});
      result.coarse_arithmetic = coarse_arithmetic(switches, layers);
    }
    const Both<Entry> random = read({Section::Random, rank});
    result.device_draws = other_hardware && (random.bench.settings.contains("device_draws") ||
                                             random.cmp.settings.contains("device_draws"));
    for (const auto& [key, value] : packs_.bench.read({Section::Hyperparameters, rank, 0}).settings) {
      result.adaptive = result.adaptive || (key.starts_with("optimizer") && key.contains(".eps"));
    }
    return result;
  }

  void compare_shared(const Circumstances& circumstances) {
    std::vector<Difference> differences;
    for (const Section section : {Section::Hyperparameters, Section::Env, Section::Pip}) {
      Both<Entry> entries = read({section});
      // A run with no arguments has no such file.
      const bool both_ran =
          !packs_.bench.is_msprobe() && !packs_.cmp.is_msprobe() && !ranks_.bench.empty() && !ranks_.cmp.empty();
      if (!both_ran && !in_both_[kEverywhere].contains({section})) continue;
      if (circumstances.mixed && section == Section::Hyperparameters && !share_a_name(entries)) {
        in_both_[kEverywhere].erase({section});
      }
      compare_settings({section}, {std::move(entries.bench.settings), std::move(entries.cmp.settings)}, circumstances,
                       differences);
    }
    if (ranks_.bench != ranks_.cmp && !ranks_.bench.empty() && !ranks_.cmp.empty()) {
      const auto text = [](const std::set<int>& ranks) { return rank_ranges({ranks.begin(), ranks.end()}); };
      differences.push_back({.section = Section::Weights,
                             .key = "rank numbers",
                             .bench = text(ranks_.bench),
                             .cmp = text(ranks_.cmp),
                             .stage = Stage::Layer,
                             .label = "the set of ranks"});
    }
    for (const auto& [name, pack] : {std::pair("bench", &packs_.bench), {"cmp", &packs_.cmp}}) {
      const Manifest& manifest = pack->manifest();
      if (!manifest.problems.empty())
        incomplete_.push_back(std::format("{} is incomplete: {}", name, manifest.problems));
      if (manifest.command_status != 0) {
        incomplete_.push_back(std::format("{}'s command ended with status {}", name, manifest.command_status));
      }
    }
    result_.warnings = incomplete_;
    fold(kEverywhere, differences, 0);
  }

  void compare_rank(int rank) {
    const Circumstances circumstances = circumstances_of(rank);
    std::vector<Difference> differences;
    std::vector<Listing> listings;
    TensorComparer tensors(circumstances, differences, listed_ <= kMostListings ? &listings : nullptr);
    std::map<int, Both<Entry>> batches;
    int last_step = 0;
    for (const PackPlace& place : in_both_.at(rank)) {
      Both<Entry> entries = read(place);
      last_step = std::max(last_step, place.step);
      if (!entries.bench.tensors.empty() || !entries.cmp.tensors.empty()) {
        has_tensors_.at(static_cast<size_t>(place.section)) = true;
      }
      if (place.section == Section::Weights) {
        tensors.compare_weights(place, entries);
      } else if (place.section == Section::Dataset && place.step != kEverywhere) {
        batches[place.step] = std::move(entries);
      } else if (is_whole(place)) {
        if (place.section == Section::Random) note_randomness(place, entries, circumstances, differences, listings);
        compare_settings(place, {std::move(entries.bench.settings), std::move(entries.cmp.settings)}, circumstances,
                         differences);
      }
    }
    const Both<Entry> loaders = read({Section::Dataset, rank});
    // The batches that a loader gave after the last step belong to a step that one pack may not have.
    std::erase_if(batches, [&](const auto& batch) { return !is_whole({Section::Dataset, rank, batch.first}); });
    tensors.compare_batches(rank, batches, loaders);
    const std::lock_guard lock(mutex_);
    listed_ += listings.size();
    listings_[rank] = std::move(listings);
    fold(rank, differences, last_step);
  }

  // Whether both runs finished this step, or neither did.
  [[nodiscard]] bool is_whole(const PackPlace& place) const {
    const PackPlace after{Section::Weights, place.rank, place.step + 1};
    return packs_.bench.has(after) == packs_.cmp.has(after) || packs_.bench.is_msprobe() || packs_.cmp.is_msprobe();
  }

  static void note_randomness(const PackPlace& place, const Both<Entry>& entries, const Circumstances& circumstances,
                              std::vector<Difference>& differences, std::vector<Listing>& listings) {
    Facts all = entries.bench.settings;
    all.insert(entries.cmp.settings.begin(), entries.cmp.settings.end());
    for (const auto& [key, value] : all) {
      const std::string bench = entries.bench.setting(key), cmp = entries.cmp.setting(key);
      const bool unseeded = key.starts_with("seed.") && bench == "none" && cmp == "none";
      if (unseeded || (key == "device_draws" && circumstances.device_draws)) {
        differences.push_back({Section::Random, key, value, value, Severity::Suspect, Stage::Seed});
      }
      if (!key.starts_with("calls.") || (circumstances.mixed && (bench.empty() || cmp.empty()))) continue;
      const std::string name = key.substr(key.find('.') + 1), site = "site." + name;
      listings.push_back({Section::Random,
                          place.rank,
                          place.step,
                          name,
                          bench == cmp ? "" : "differs",
                          {},
                          {entries.bench.setting(site), entries.cmp.setting(site), bench, cmp}});
    }
  }

  // One difference stands for all the ranks that have it, with the values of the lowest.
  void fold(int rank, std::vector<Difference>& differences, int last_step) {
    result_.last_step = std::max(result_.last_step, last_step);
    for (size_t i = 0; i < differences.size(); ++i) {
      Difference& d = differences[i];
      const bool by_step = d.stage == Stage::Observed;
      const std::string identity =
          std::format("{}{}{}\n{}\n{}", static_cast<int>(d.section), static_cast<int>(d.severity), by_step ? d.step : 0,
                      d.key, by_step ? d.label : d.bench.value_or("") + "\n" + d.cmp.value_or(""));
      const auto [place, is_new] = folded_.try_emplace(identity, found_.size());
      if (is_new) found_.emplace_back();
      auto& [origin, kept] = found_[place->second];
      std::vector<int> ranks = std::move(kept.ranks);
      if (is_new || rank < origin.first) {
        origin = {rank, i};
        kept = std::move(d);
      }
      if (rank != kEverywhere && (ranks.empty() || ranks.back() != rank)) ranks.push_back(rank);
      kept.ranks = std::move(ranks);
    }
  }

  // The first rank that stopped before the other pack's did, and before it was meant to.
  [[nodiscard]] std::string cut_short() const {
    for (const auto& [name, pack, other] :
         {std::tuple("bench", &packs_.bench, &packs_.cmp), {"cmp", &packs_.cmp, &packs_.bench}}) {
      for (const auto& [place, sources] : other->places()) {
        const bool meant = pack->is_msprobe() ? other->is_msprobe() : place.step <= pack->manifest().steps;
        if (place.section == Section::Weights && meant && !pack->has(place) &&
            pack->has({Section::Weights, place.rank, 0})) {
          return std::format("{} ends before step {} on rank {}", name, place.step, place.rank);
        }
      }
    }
    return "";
  }

  // The first rank that both packs have, and for which only one has this section.
  [[nodiscard]] std::string one_sided(Section section) const {
    const auto ranks_with = [&](const Pack& pack) {
      std::set<int> ranks;
      for (const auto& [place, sources] : pack.places()) {
        if (place.section == section && place.step != kEverywhere) ranks.insert(place.rank);
      }
      return ranks;
    };
    const std::set<int> bench = ranks_with(packs_.bench), cmp = ranks_with(packs_.cmp);
    for (const int rank : ranks_.bench) {
      if (!ranks_.cmp.contains(rank) || bench.contains(rank) == cmp.contains(rank)) continue;
      return std::format("only {} has it for rank {}", bench.contains(rank) ? "bench" : "cmp", rank);
    }
    return "";
  }

  void conclude(Section section) {
    Comparison::Check& check = result_.check(section);
    const auto in_section = [&](const auto& item) { return item.first.section == section; };
    const auto holds = [&](const Pack& pack) {
      return std::any_of(pack.places().begin(), pack.places().end(), in_section);
    };
    const bool in_bench = holds(packs_.bench), in_cmp = holds(packs_.cmp);
    const bool of_tensors = section == Section::Weights || section == Section::Dataset;
    const bool shared = std::ranges::any_of(in_both_, [&](const auto& rank) {
      return std::ranges::any_of(rank.second, [&](const PackPlace& p) { return p.section == section; });
    });
    if (!shared || (of_tensors && !has_tensors_.at(static_cast<size_t>(section)))) {
      check.note = in_bench && in_cmp   ? "the packs hold nothing to compare"
                   : in_bench != in_cmp ? std::format("only {} has it", in_bench ? "bench" : "cmp")
                                        : "neither pack has it";
    } else if (of_tensors) {
      check.note = one_sided(section);
      if (check.note.empty()) check.note = cut_short();
    }
    if (!check.note.empty() && check.status != Status::Error) check.status = Status::Missing;
    if (section == Section::Env && !incomplete_.empty()) check.status = std::max(check.status, Status::Warning);
    const bool no_runs = !packs_.bench.manifest().has_command && !packs_.cmp.manifest().has_command;
    const bool excused = no_runs && !in_bench && !in_cmp && section != Section::Env && section != Section::Pip;
    if (excused) check.note = "both packs were made without a command";
    if (check.status == Status::Error || (check.status == Status::Missing && !excused)) result_.passed = false;
  }

  Both<const Pack&> packs_;
  Both<Entry> variables_;
  Both<std::set<int>> ranks_;
  std::map<int, std::set<PackPlace>> in_both_;  // by rank
  std::array<std::atomic<bool>, kSectionNames.size()> has_tensors_{};
  std::vector<std::string> incomplete_;
  std::atomic<size_t> listed_ = 0;
  std::mutex mutex_;  // for what follows
  std::map<int, std::vector<Listing>> listings_;
  std::unordered_map<std::string, size_t> folded_;
  std::vector<std::pair<std::pair<int, size_t>, Difference>> found_;  // with the rank and position where it was first
  Comparison result_;
};

}  // namespace

std::string_view status_name(Status status) {
  return std::array{"pass", "warning", "error", "missing"}.at(static_cast<size_t>(status));
}

std::string Comparison::headline() const {
  if (!causes.empty()) return std::format("Likely cause: {}.", causes.front());
  std::vector<std::string_view> missing;
  for (size_t i = 0; i < checks.size(); ++i) {
    if (checks[i].status == Status::Missing) missing.push_back(kSectionNames[i]);
  }
  if (!passed) return std::format("Not passed: {} could not be compared.", join(missing, ", "));
  const std::string scope =
      missing.empty() ? "The runs agree" : "The set-ups agree, as far as packs without a command show";
  return warnings.empty() ? scope + "." : std::format("{}, with a warning: {}.", scope, warnings.front());
}

Comparison compare_packs(Pack& bench, Pack& cmp) {
  if (bench.is_msprobe() && !cmp.is_msprobe()) bench.align_with(cmp);
  if (cmp.is_msprobe() && !bench.is_msprobe()) cmp.align_with(bench);
  return Comparer(bench, cmp).run();
}

std::string rank_ranges(const std::vector<int>& ranks) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(ranks[first]) : std::format("{}-{}", ranks[first], ranks[last]));
  }
  return join(ranges, ", ");
}

}  // namespace offramp
