
#include <algorithm>
#include <format>
#include <set>
#include <tuple>

#include "pack/judging.h"
#include "util/text.h"

namespace offramp {
namespace {

// Differences that one sentence covers.
using Group = std::vector<const Difference*>;

bool is_tensor_difference(const Difference& difference) {
  return difference.section == Section::Weights ? !difference.key.starts_with("rank ")
                                                : difference.section == Section::Dataset && difference.step >= 0;
}

std::string time_of(int step) { return step <= 0 ? "before step 1" : std::format("after step {}", step); }

std::string some_keys(const Group& group) {
  constexpr size_t kNamed = 3;
  std::vector<std::string> keys;
  std::set<std::string_view> seen;
  for (const Difference* difference : group) {
    if (seen.insert(difference->key).second) keys.push_back(difference->key);
  }
  return first_few(keys, kNamed);
}

std::string tensor_sentence(const Group& group) {
  const Difference& first = *group.front();
  const std::string keys = some_keys(group), &how = first.label;
  const std::string detail =
      how == "other values" ? "" : (how.starts_with("the ") || how.starts_with("one ") ? ": " : " ") + how;
  if (first.section == Section::Weights) {
    double distance = 0;
    for (const Difference* difference : group) distance = std::max(distance, difference->distance.value_or(0));
    const std::string size = detail.empty() ? std::format(", by up to {:.2g} of a tensor's norm", distance) : "";
    if (first.step == 0) return std::format("the initial weights differ{} ({}){}", detail, keys, size);
    return std::format("the weights differ {}{} ({}){}", time_of(first.step), detail, keys, size);
  }
  const std::string where = std::format("in the batches of step {}", first.step + 1);
  if (how == "reordered")
    return std::format("the data is reordered: the same samples come in another order {} ({})", where, keys);
  const char* subject = first.moment == Moment::Labels ? "labels are" : "data is";
  return std::format("the {} different {}{} ({})", subject, where, detail, keys);
}

std::string sentence_for(const Group& group, size_t rank_count) {
  const Difference& first = *group.front();
  const auto value = [&](const std::optional<std::string>& text) {
    return text ? *text : first.key.starts_with("calls.") ? "0" : "unset";
  };
  std::string text;
  if (is_tensor_difference(first)) {
    text = tensor_sentence(group);
  } else if (first.key.starts_with("state.")) {
    text = std::format("the random generator of {} is in another state {}: one run drew more numbers",
                       first.key.substr(6), time_of(first.step + 1));
  } else if (first.key.starts_with("seed.") && first.bench == first.cmp) {
    text = std::format("neither run sets a seed for {}", first.key.substr(5));
  } else if (first.key == "device_draws") {
    text = "the run draws random numbers on the device, and each kind of device has its own generator";
  } else if (first.key == "observed.first_loss") {
    text = std::format("the first loss is {} and {}", value(first.bench), value(first.cmp));
  } else {
    text = std::format("{} is {} and {}", first.label, value(first.bench), value(first.cmp));
    if (const std::string keys = some_keys(group); keys != first.label) text += std::format(" ({})", keys);
  }
  std::set<int> ranks;
  for (const Difference* difference : group) {
    if (difference->ranks.empty()) return text;
    ranks.insert(difference->ranks.begin(), difference->ranks.end());
  }
  return ranks.size() < rank_count ? std::format("{}, on rank {}", text, rank_ranges({ranks.begin(), ranks.end()}))
                                   : text;
}

std::vector<Group> group_differences(const std::vector<Difference>& differences) {
  std::vector<Group> groups;
  std::map<std::string, size_t> places;
  for (const Difference& d : differences) {
    std::string name = d.label == "lr" ? d.label : lower(d.key.substr(d.key.rfind('.') + 1));
    if (d.key.starts_with("seed.") && d.bench != d.cmp) name = "seed";
    const auto spelling = [](const std::optional<std::string>& text) {
      return text && number_in(*text) ? std::format("{}", *number_in(*text)) : text.value_or("");
    };
    const std::string identity = is_tensor_difference(d)
                                     ? std::format("{} {} {}", d.step, static_cast<int>(d.moment), d.label.substr(0, 9))
                                     : std::format("{} {} {}", name, spelling(d.bench), spelling(d.cmp));
    const auto [place, is_new] =
        places.try_emplace(std::format("{} {}", static_cast<int>(d.severity), identity), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&d);
  }
  return groups;
}

// What a cause can have changed.
struct Reach {
  bool first_weights = false, data = false, training = false, scheduled = false;
  bool generator_moved = false;  // as an effect

  void extend(const Group& group) {
    const Difference& first = *group.front();
    const auto in_optimizer = [](const Difference* d) {
      return d->stage >= Stage::OptimizerChoice && d->stage <= Stage::Optimizer;
    };
    training = true;
    scheduled = scheduled || first.key.starts_with("scheduler");
    if (std::ranges::any_of(group, in_optimizer)) return;
    const bool at_start = first.stage < Stage::OptimizerChoice || first.stage == Stage::RandomCalls ||
                          first.section == Section::Pip || first.moment == Moment::Generator;
    first_weights = first_weights || at_start;
    data = data || at_start || first.section == Section::Dataset || first.section == Section::Random;
  }

  [[nodiscard]] bool covers(const Difference& difference) const {
    if (difference.stage < Stage::RandomCalls) return scheduled && difference.label == "lr";
    if (difference.section == Section::Random) return difference.step == kEverywhere ? data : training;
    if (difference.section == Section::Dataset) return data || (training && difference.step > 0 && generator_moved);
    return difference.section == Section::Weights && difference.step == 0 ? first_weights : training;
  }
};

// For a difference that nothing before it explains.
std::string where_to_look(const Difference& difference, const Circumstances& circumstances) {
  const bool is_loss = difference.moment == Moment::Loss;
  if (!is_loss && (difference.section != Section::Weights || difference.step <= 0)) return "";
  const std::string_view start = is_loss ? "the same weights and inputs" : "the same start";
  const std::string_view place = is_loss ? "the forward pass, the labels and the loss" : "the gradients and the update";
  std::string doubt;
  if (!circumstances.coarse_arithmetic.empty()) {
    doubt = std::format("A deep network can magnify the rounding of {} this far: record both runs in full float32",
                        circumstances.coarse_arithmetic);
  } else if (circumstances.other_rounding && !is_loss && difference.step > 1) {
    doubt =
        "An unstable run can magnify the devices' rounding this far: record both with 0.0001 times the learning rate";
  }
  return doubt.empty() ? std::format(", from {}: look at {}", start, place)
                       : std::format(", from {}. {}, and if they still differ, look at {}", start, doubt, place);
}

// Whether something that the run did has no cause among the settings.
bool has_unexplained(const std::vector<Group>& groups) {
  Reach reach;
  for (const Group& group : groups) {
    if (group.front()->severity != Severity::Error || reach.covers(*group.front())) continue;
    if (group.front()->stage == Stage::Observed) return true;
    reach.extend(group);
  }
  return false;
}

}  // namespace

void explain_differences(std::vector<Difference>& differences, const Circumstances& circumstances,
                         Comparison& comparison) {
  const auto order = [](const Difference& d) {
    const bool observed = d.stage == Stage::Observed;
    return std::tuple(d.stage, observed ? std::max(d.step, 0) : 0, observed ? d.moment : Moment::Weights,
                      !d.bench || !d.cmp);
  };
  std::stable_sort(differences.begin(), differences.end(),
                   [&](const auto& a, const auto& b) { return order(a) < order(b); });
  const bool unexplained = has_unexplained(group_differences(differences));
  std::erase_if(differences, [&](const Difference& d) { return d.severity == Severity::Suspect && !unexplained; });
  for (Difference& difference : differences) {
    const bool unseeded = difference.stage == Stage::Seed && difference.bench == difference.cmp;
    if (unseeded) difference.severity = Severity::Error;
  }
  Reach reach;
  std::vector<std::string> suspects;
  for (const Group& group : group_differences(differences)) {
    const Difference& first = *group.front();
    std::string sentence = sentence_for(group, comparison.ranks.size());
    if (first.severity == Severity::Suspect) {
      suspects.push_back("perhaps related: " + sentence);
    } else if (first.severity == Severity::Warning) {
      comparison.warnings.push_back(std::move(sentence));
    } else if (reach.covers(first)) {
      comparison.effects.push_back(std::move(sentence));
      reach.generator_moved = reach.generator_moved || first.section == Section::Random;
    } else {
      comparison.causes.push_back(sentence + where_to_look(first, circumstances));
      reach.extend(group);
    }
  }
  comparison.warnings.insert(comparison.warnings.end(), suspects.begin(), suspects.end());
  for (Difference& difference : differences) difference.severity = std::max(difference.severity, Severity::Warning);
}

}  // namespace offramp
