// What the parts of a comparison share.
#pragma once

#include "pack/comparison.h"

namespace offramp {

template <class Value>
struct Both {
  Value bench, cmp;
};

struct Circumstances {
  bool mixed = false;             // one pack is msprobe's, and holds less than the other
  bool other_vendor = false;      // the devices are of different kinds
  bool other_rounding = false;    // and so is their arithmetic
  bool device_draws = false;      // and they draw random numbers, each in its own way
  bool adaptive = false;          // the optimizer divides by the gradient's size, which magnifies noise
  std::string coarse_arithmetic;  // of the whole run, where rounding differs: such as "TF32 convolutions"
};

// Adds the differences between two entries' settings, as data/pack/policy.tsv rates them.
void compare_settings(const PackPlace& place, Both<Facts> settings, const Circumstances& circumstances,
                      std::vector<Difference>& differences);

// Compares one rank's tensors, a step at a time.
class TensorComparer {
 public:
  // Each row is added to `listings` too, unless that is null.
  TensorComparer(const Circumstances& circumstances, std::vector<Difference>& differences,
                 std::vector<Listing>* listings)
      : circumstances_(circumstances), differences_(differences), listings_(listings) {}

  void compare_weights(const PackPlace& place, const Both<Entry>& entries);
  // `steps` are all of a rank's batches, as a sample may have moved to another step.
  void compare_batches(int rank, const std::map<int, Both<Entry>>& steps, const Both<Entry>& loaders);

 private:
  struct Pair;
  std::vector<Pair> pair_up(const Both<Entry>& entries) const;
  void report(const PackPlace& place, const Pair& pair, Severity severity, std::string label, Moment moment);

  const Circumstances& circumstances_;
  std::vector<Difference>& differences_;
  std::vector<Listing>* listings_;
  std::map<std::string, TensorFacts> first_weights_;
};

// Drops or promotes the suspects among `differences`, and writes the comparison's sentences.
void explain_differences(std::vector<Difference>& differences, const Circumstances& circumstances,
                         Comparison& comparison);

}  // namespace offramp
