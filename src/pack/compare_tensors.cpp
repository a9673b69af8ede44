
#include <algorithm>
#include <cmath>
#include <format>
#include <unordered_map>

#include "pack/judging.h"
#include "util/text.h"

namespace offramp {
namespace {

// Shares of how far the weights have moved since the start.
constexpr double kRoundingShare = 1e-3;
constexpr double kMagnifiedShare = 0.05;
constexpr double kOtherArithmeticShare = 0.25;
constexpr double kOtherDrawsShare = 10;

bool is_exact_type(const TensorFacts& tensor) { return !tensor.dtype.empty() && !tensor.dtype.contains("float"); }

// Relative to the norm: the last few bits.
double rounding_of(const TensorFacts& tensor) {
  if (tensor.dtype.empty()) return 1e-5;
  return tensor.dtype == "bfloat16" ? 0x1p-8 : tensor.dtype == "float16" ? 0x1p-11 : 0x1p-19;
}

bool same_figure(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

bool have_hashes(const TensorFacts& a, const TensorFacts& b) { return !a.hash.empty() && !b.hash.empty(); }

bool are_identical(const TensorFacts& a, const TensorFacts& b) {
  if (have_hashes(a, b)) return a.hash == b.hash && a.dtype == b.dtype && a.shape == b.shape;
  const bool a_broken = a.nonfinite > 0 || !std::isfinite(a.norm), b_broken = b.nonfinite > 0 || !std::isfinite(b.norm);
  if (a_broken || b_broken) return a_broken == b_broken;
  return a.min == b.min && a.max == b.max && a.mean == b.mean && a.norm == b.norm;
}

// What the statistics prove of the distance, whatever the order of the elements.
double least_distance(const TensorFacts& a, const TensorFacts& b) {
  if (a.nonfinite != b.nonfinite || !std::isfinite(a.norm + b.norm)) return INFINITY;
  const double extremes = std::max(std::abs(a.min - b.min), std::abs(a.max - b.max));
  const double means = std::abs(a.mean - b.mean), norms = std::abs(a.norm - b.norm);
  if (have_hashes(a, b)) return std::max({extremes, means * std::sqrt(a.count), norms});
  // msprobe sums in single precision, so its norm of a large tensor is rough.
  const double largest = std::max({-a.min, a.max, -b.min, b.max, 1e-300});
  return std::max(std::max(extremes, means) / largest * std::max(a.norm, b.norm), norms / 100);
}

double tensor_distance(const TensorFacts& a, const TensorFacts& b) {
  const size_t size = std::min(a.sketch_size, b.sketch_size);
  double squares = 0;
  for (size_t i = 0; i < size; ++i) squares += std::pow(a.sketch[i] - b.sketch[i], 2) / static_cast<double>(size);
  return std::max(least_distance(a, b), std::sqrt(squares));
}

std::string tensor_text(const TensorFacts& tensor) {
  const std::string figures = std::format("mean {:.7g}, norm {:.7g}", tensor.mean, tensor.norm);
  if (tensor.hash.empty()) return figures;
  const std::string broken = tensor.nonfinite > 0 ? std::format(", {} not finite", tensor.nonfinite) : "";
  return std::format("{} {}, {}{}, hash {}", tensor.dtype, tensor.shape, figures, broken, tensor.hash.substr(0, 8));
}

std::string_view batch_kind(std::string_view key) { return key.substr(key.find('/') + 1, 4); }

// The same input in every step and micro-step.
std::string batch_family(std::string_view key) { return std::string(key.substr(key.find('/') + 1)); }

// Whether the rank saw the same samples, or some of them, at other places.
bool samples_moved(const Both<std::vector<uint32_t>>& samples, bool& all_of_them) {
  std::unordered_map<uint32_t, std::pair<int, size_t>> places;  // how often, and where
  for (size_t i = 0; i < samples.bench.size(); ++i) {
    places[samples.bench[i]] = {places[samples.bench[i]].first + 1, i};
  }
  size_t moved = 0, changed = 0;
  for (size_t i = 0; i < std::min(samples.bench.size(), samples.cmp.size()); ++i) {
    if (samples.bench[i] == samples.cmp[i]) continue;
    ++changed;
    const auto found = places.find(samples.cmp[i]);
    if (found != places.end() && found->second.first == 1) ++moved;
  }
  Both<std::vector<uint32_t>> sorted = samples;
  std::sort(sorted.bench.begin(), sorted.bench.end());
  std::sort(sorted.cmp.begin(), sorted.cmp.end());
  all_of_them = changed > 0 && sorted.bench == sorted.cmp;
  return all_of_them || (moved > 1 && moved * 2 >= changed);
}

}  // namespace

struct TensorComparer::Pair {
  const TensorFacts *bench, *cmp;  // one may be null
  bool identical = false;
  double distance = 0;

  [[nodiscard]] const TensorFacts& either() const { return bench != nullptr ? *bench : *cmp; }

  // How the two differ before any value is looked at.
  [[nodiscard]] std::string mismatch() const {
    if (bench == nullptr || cmp == nullptr) return bench == nullptr ? "only in cmp" : "only in bench";
    if (have_hashes(*bench, *cmp)) {
      if (bench->shape != cmp->shape) return std::format("the shape is {} and {}", bench->shape, cmp->shape);
      if (bench->dtype != cmp->dtype) return std::format("the dtype is {} and {}", bench->dtype, cmp->dtype);
    }
    return std::isfinite(distance) ? "" : "one side holds NaN or infinity";
  }

  [[nodiscard]] double rounding() const { return std::max(rounding_of(*bench), rounding_of(*cmp)) * bench->norm; }

  [[nodiscard]] bool is_rounding() const {
    return !(have_hashes(*bench, *cmp) && is_exact_type(*bench)) && distance <= rounding();
  }

  [[nodiscard]] bool is_permutation() const {
    return bench->dtype != "bytes" && have_hashes(*bench, *cmp) && same_figure(bench->min, cmp->min) &&
           same_figure(bench->max, cmp->max) && bench->norm > 0 &&
           least_distance(*bench, *cmp) <= 0x1p-20 * bench->norm;
  }
};

std::vector<TensorComparer::Pair> TensorComparer::pair_up(const Both<Entry>& entries) const {
  const auto& [bench, cmp] = std::tie(entries.bench.tensors, entries.cmp.tensors);
  const auto same_key = [](const TensorFacts& a, const TensorFacts& b) { return a.key == b.key; };
  const bool in_step = std::equal(bench.begin(), bench.end(), cmp.begin(), cmp.end(), same_key);
  std::unordered_multimap<std::string_view, const TensorFacts*> unmatched;
  for (size_t i = 0; i < cmp.size() && !in_step; ++i) unmatched.emplace(cmp[i].key, &cmp[i]);
  std::vector<Pair> pairs;
  for (size_t i = 0; i < bench.size(); ++i) {
    const auto other = unmatched.extract(bench[i].key);
    Pair& pair = pairs.emplace_back(Pair{&bench[i], in_step ? &cmp[i] : other.empty() ? nullptr : other.mapped()});
    if (pair.cmp == nullptr) continue;
    pair.identical = are_identical(*pair.bench, *pair.cmp);
    pair.distance = pair.identical ? 0 : tensor_distance(*pair.bench, *pair.cmp);
  }
  for (size_t i = 0; i < cmp.size() && !unmatched.empty(); ++i) {
    if (!unmatched.extract(cmp[i].key).empty()) pairs.push_back({nullptr, &cmp[i]});
  }
  // msprobe sees one model, and no buffers or labels.
  std::erase_if(pairs, [&](const Pair& pair) {
    return circumstances_.mixed && (pair.bench == nullptr || pair.cmp == nullptr) && !pair.either().hash.empty();
  });
  return pairs;
}

void TensorComparer::report(const PackPlace& place, const Pair& pair, Severity severity, std::string label,
                            Moment moment) {
  std::array<double, 4> relative{};
  const bool both = pair.bench != nullptr && pair.cmp != nullptr;
  if (both && !pair.identical) {
    const auto share = [](double a, double b) { return a == b ? 0 : std::abs((a - b) / a); };
    const TensorFacts &a = *pair.bench, &b = *pair.cmp;
    relative = {share(a.max, b.max), share(a.min, b.min), share(a.mean, b.mean), share(a.norm, b.norm)};
  }
  const std::string& key = pair.either().key;
  if (listings_ != nullptr) {
    listings_->push_back(
        {place.section, place.rank, place.step, key, severity > Severity::Suspect ? label : "", relative});
  }
  if (severity == Severity::None) return;
  Difference& difference = differences_.emplace_back(Difference{place.section, key});
  if (pair.bench != nullptr) difference.bench = tensor_text(*pair.bench);
  if (pair.cmp != nullptr) difference.cmp = tensor_text(*pair.cmp);
  if (both) difference.distance = pair.distance / std::max({pair.bench->norm, pair.cmp->norm, 1e-300});
  difference.severity = severity;
  difference.moment = moment;
  difference.step = place.step;
  difference.label = std::move(label);
  difference.relative = relative;
}

void TensorComparer::compare_weights(const PackPlace& place, const Both<Entry>& entries) {
  const std::vector<Pair> pairs = pair_up(entries);
  // After a step, a distance is measured against how far training has moved the weights.
  std::vector<bool> close(pairs.size());
  double all_distances = 0, all_moves = 0;
  size_t comparable = 0;
  const bool all_identical = std::ranges::all_of(pairs, [](const Pair& pair) { return pair.identical; });
  for (size_t i = 0; i < pairs.size() && !all_identical; ++i) {
    const Pair& pair = pairs[i];
    if (!pair.mismatch().empty()) continue;
    const auto first = first_weights_.find(pair.bench->key);
    const bool can_move = first != first_weights_.end() && !is_exact_type(*pair.bench);
    const double moved = can_move ? tensor_distance(*pair.bench, first->second) : 0;
    close[i] =
        pair.identical || pair.is_rounding() || (std::isfinite(moved) && pair.distance <= kRoundingShare * moved);
    if (!can_move || !std::isfinite(moved) || pair.bench->key.contains("running_")) continue;
    ++comparable;
    all_distances += close[i] ? 0 : pair.distance * pair.distance;
    all_moves += moved * moved;
  }
  const double share = all_moves > 0 ? std::sqrt(all_distances / all_moves) : INFINITY;
  const bool mostly_close = std::ranges::count(close, true) * 2 > std::ssize(pairs);
  const bool magnified =
      share <= kMagnifiedShare && (circumstances_.other_rounding || (circumstances_.adaptive && mostly_close));
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Pair& pair = pairs[i];
    const auto add = [&](Severity severity, std::string label) {
      report(place, pair, severity, std::move(label), Moment::Weights);
    };
    if (pair.identical) {
      add(Severity::None, "");
      continue;
    }
    if (std::string mismatch = pair.mismatch(); !mismatch.empty()) {
      add(Severity::Error, std::move(mismatch));
    } else if (close[i]) {
      add(place.step == 0 && have_hashes(*pair.bench, *pair.cmp) ? Severity::Warning : Severity::None,
          "only by rounding");
    } else if (place.step > 0 && circumstances_.device_draws && (all_distances == 0 || share <= kOtherDrawsShare)) {
      add(Severity::Warning, "as each device draws its own random numbers; turn dropout off to compare them");
    } else if (const bool is_float = !is_exact_type(*pair.bench);
               is_float && comparable > 0 && magnified && pair.distance <= std::sqrt(all_moves) * kMagnifiedShare) {
      add(Severity::None, "");
    } else if (is_float && circumstances_.other_rounding && share <= kOtherArithmeticShare) {
      add(Severity::Warning, "by little enough that the devices' rounding may explain it");
    } else {
      add(Severity::Error,
          place.step == 0 && pair.is_permutation() ? "the same values are arranged differently" : "other values");
    }
  }
  if (place.step != 0) return;
  for (const TensorFacts& tensor : entries.bench.tensors) first_weights_.emplace(tensor.key, tensor);
}

void TensorComparer::compare_batches(int rank, const std::map<int, Both<Entry>>& steps, const Both<Entry>& loaders) {
  std::map<std::string, Both<std::vector<uint32_t>>> samples;
  for (const auto& [step, entries] : steps) {
    for (const auto& [entry, side] : {std::pair(&entries.bench, &Both<std::vector<uint32_t>>::bench),
                                      {&entries.cmp, &Both<std::vector<uint32_t>>::cmp}}) {
      for (const TensorFacts& tensor : entry->tensors) {
        std::vector<uint32_t>& list = samples[batch_family(tensor.key)].*side;
        list.insert(list.end(), tensor.samples.begin(), tensor.samples.end());
      }
    }
  }
  bool other_indices = false, other_contents = false;
  for (const auto& [key, value] : loaders.bench.settings) {
    const bool differs = loaders.cmp.settings.contains(key) && loaders.cmp.setting(key) != value;
    other_indices = other_indices || (differs && key.ends_with(".order"));
    other_contents = other_contents || (differs && (key.ends_with(".contents") || key.ends_with(".samples")));
  }
  std::map<std::string, std::string> verdicts;
  for (const auto& [family, lists] : samples) {
    bool all = false;
    const bool moved = samples_moved(lists, all);
    verdicts[family] = all || (!other_contents && (moved || other_indices)) ? "reordered" : "other values";
  }
  for (const auto& [step, entries] : steps) {
    const PackPlace place{Section::Dataset, rank, step};
    for (const Pair& pair : pair_up(entries)) {
      const TensorFacts& tensor = pair.either();
      const std::string_view kind = batch_kind(tensor.key);
      const Moment moment = kind == "call" ? Moment::Inputs : kind == "loss" ? Moment::Labels : Moment::Loaded;
      const auto add = [&](Severity severity, std::string label) {
        // A loader also gives names and paths, and may be read ahead.
        const bool incidental = moment == Moment::Loaded && (tensor.dtype == "bytes" || !pair.bench || !pair.cmp);
        report(place, pair, incidental ? std::min(severity, Severity::Suspect) : severity, std::move(label), moment);
      };
      const bool may_be_computed =
          !tensor.key.contains("/call0/") && moment != Moment::Loaded && !is_exact_type(tensor);
      if (pair.identical) {
        add(Severity::None, "");
      } else if (std::string mismatch = pair.mismatch(); !mismatch.empty()) {
        add(Severity::Error, std::move(mismatch));
      } else if (pair.is_rounding()) {
        const bool notable = step == 0 && !may_be_computed && !circumstances_.other_vendor;
        add(notable && have_hashes(*pair.bench, *pair.cmp) ? Severity::Warning : Severity::None, "only by rounding");
      } else if (may_be_computed && circumstances_.other_vendor &&
                 pair.distance <= (circumstances_.other_rounding ? kMagnifiedShare : kRoundingShare) * tensor.norm) {
        add(Severity::Warning, "by little enough that the devices' rounding may explain it");
      } else {
        add(Severity::Error,
            pair.is_permutation() && tensor.samples.empty() ? "reordered" : verdicts[batch_family(tensor.key)]);
      }
    }
  }
}

}  // namespace offramp
