// Compiled once per instruction set, with OFFRAMP_KERNEL as its name. It calls no inline function of the standard
// library, as the linker could take that from a build for a newer processor.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "pack/fingerprint/fingerprint.h"

namespace {

#if defined(__AVX512F__)
constexpr int kWidth = 16;
#elif defined(__AVX2__)
constexpr int kWidth = 8;
#else
constexpr int kWidth = 4;
#endif
using Floats = float __attribute__((vector_size(kWidth * 4)));
using Words = uint32_t __attribute__((vector_size(kWidth * 4)));

constexpr int kBlock = 2048;  // elements that are hashed and summed while they are in the cache
constexpr int kLanes = 16;    // a lane takes every sixteenth pair of elements
constexpr int kGroup = 2 * kLanes;
constexpr int kLargestItem = 16;
constexpr int kMostDimensions = 64;

// SplitMix64.
constexpr uint64_t scramble(uint64_t index) {
  uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Uniform, with a mean of 0 and a variance of 1. The even and odd elements' weights are kept apart, as a word of a
// 16-bit tensor holds one of each.
struct Weights {
  alignas(64) float all[kBlock]{};
  alignas(64) float by_parity[2][kBlock / 2]{};

  constexpr Weights() {
    for (int i = 0; i < kBlock; ++i) {
      const double unit = static_cast<double>(scramble(i) >> 40) / (1 << 23) - 1;
      by_parity[i % 2][i / 2] = all[i] = static_cast<float>(unit * 1.7320508075688772);
    }
  }
};
constexpr Weights kWeights;

template <class Value>
Value load(const void* place) {
  Value value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

struct Totals {
  double min = __builtin_inf(), max = -__builtin_inf(), sum = 0, squares = 0;
  double lanes[kLanes] = {};
  double sign = 1;  // of this block in the sketch
  int64_t nonfinite = 0;

  void bound(double low, double high) {
    min = low < min ? low : min;
    max = high > max ? high : max;
  }
};

double half_value(uint16_t bits) {
  const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  if (exponent == 31) return __builtin_nan("");
  const double size = exponent == 0 ? fraction * 0x1p-24 : (fraction + 1024) * 0x1p-25 * (1 << exponent);
  return (bits >> 15) != 0 ? -size : size;
}

double value_at(const char* place, int kind, int size) {
  if (kind == kBrainFloat) return __builtin_bit_cast(float, uint32_t{load<uint16_t>(place)} << 16);
  if (kind == kFloat) {
    return size == 2 ? half_value(load<uint16_t>(place)) : size == 4 ? load<float>(place) : load<double>(place);
  }
  const uint64_t bits = size == 1   ? load<uint8_t>(place)
                        : size == 2 ? load<uint16_t>(place)
                        : size == 4 ? load<uint32_t>(place)
                                    : load<uint64_t>(place);
  const int unused = 64 - 8 * size;
  return kind == kSigned ? static_cast<double>(static_cast<int64_t>(bits << unused) >> unused)
                         : static_cast<double>(bits);
}

void add_each(const char* block, int begin, int end, const OfframpTensor& tensor, Totals& totals) {
  for (int i = begin; i < end; ++i) {
    const double value = value_at(block + i * tensor.item_size, tensor.kind, tensor.item_size);
    if (__builtin_isfinite(value) == 0) {
      ++totals.nonfinite;
      continue;
    }
    totals.bound(value, value);
    totals.sum += value;
    totals.squares += value * value;
    totals.lanes[i / 2 % kLanes] += totals.sign * value * kWeights.all[i];
  }
}

// The float16 in the upper half of each word. Infinities and NaNs become NaN.
Floats upper_halves(Words words) {
  const Words size = (words & 0x7fff0000) >> 3;
  // A subnormal is made from a normal number, which is fast and holds even if the process flushes them to zero.
  const auto subnormal = size < 0x00800000;
  const Floats value = subnormal ? Floats(size + 0x38800000) - 0x1p-14F : Floats(size + 0x38000000);
  return Floats(Words(value) | (words & 0x80000000) | Words(size >= 0x0f800000));
}

enum class Format : uint8_t { Single, Half, Brain };

// Whole groups, in single precision. Returns false, having added nothing, if they leave its range.
template <Format format>
bool add_groups(const char* block, int count, Totals& totals) {
  constexpr int kSize = format == Format::Single ? 4 : 2;
  constexpr int kVectors = kLanes / kWidth;
  constexpr int kAhead = 8192;
  Floats low[2], high[2], sum[2] = {}, squares[2] = {}, projected[kVectors][2] = {};
  low[0] = low[1] = Floats{} + __builtin_inff();
  high[0] = high[1] = -low[0];
  for (int group = 0; group < count; group += kGroup) {
    for (int line = 0; line < kGroup * kSize; line += 64)
      __builtin_prefetch(block + group * kSize + line + kAhead, 0, 2);
    for (int vector = 0; vector < kVectors; ++vector) {
      const int first = group + vector * 2 * kWidth;
      for (int half = 0; half < 2; ++half) {
        Floats values, weights;
        if constexpr (format == Format::Single) {
          values = load<Floats>(block + (first + half * kWidth) * kSize);
          weights = load<Floats>(kWeights.all + first + half * kWidth);
        } else {
          const auto pairs = load<Words>(block + first * kSize);
          const Words upper = half == 0 ? pairs << 16 : pairs & 0xffff0000;
          values = format == Format::Brain ? Floats(upper) : upper_halves(upper);
          weights = load<Floats>(kWeights.by_parity[half] + first / 2);
        }
        low[half] = low[half] < values ? low[half] : values;
        high[half] = high[half] > values ? high[half] : values;
        sum[half] += values;
        squares[half] += values * values;
        projected[vector][half] += values * weights;
      }
    }
  }
  const Floats lows = low[0] < low[1] ? low[0] : low[1], highs = high[0] > high[1] ? high[0] : high[1];
  const Floats sums = sum[0] + sum[1], all_squares = squares[0] + squares[1];
  float least = lows[0], most = highs[0];
  double block_sum = 0, block_squares = 0;
  for (int i = 0; i < kWidth; ++i) {
    least = lows[i] < least ? lows[i] : least;
    most = highs[i] > most ? highs[i] : most;
    block_sum += sums[i];
    block_squares += all_squares[i];
  }
  const bool underflows = block_squares < 1e-30 && (least != 0 || most != 0);
  if (__builtin_isfinite(block_squares) == 0 || underflows) return false;
  totals.bound(least, most);
  totals.sum += block_sum;
  totals.squares += block_squares;
  float parts[kVectors][2][kWidth];
  std::memcpy(parts, projected, sizeof parts);
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& part = parts[lane / kWidth];
    const int at = lane % kWidth;
    const float* pair = &part[2 * at / kWidth][2 * at % kWidth];
    totals.lanes[lane] += totals.sign * (format == Format::Single ? pair[0] + pair[1] : part[0][at] + part[1][at]);
  }
  return true;
}

void add_block(const char* block, int count, const OfframpTensor& tensor, Totals& totals) {
  const int whole = count / kGroup * kGroup;
  bool added = false;
  if (whole > 0 && tensor.kind == kBrainFloat) added = add_groups<Format::Brain>(block, whole, totals);
  if (whole > 0 && tensor.kind == kFloat && tensor.item_size == 4)
    added = add_groups<Format::Single>(block, whole, totals);
  if (whole > 0 && tensor.kind == kFloat && tensor.item_size == 2)
    added = add_groups<Format::Half>(block, whole, totals);
  if (tensor.kind != kOpaque) add_each(block, added ? whole : 0, count, tensor, totals);
}

// Gives a tensor's elements in row-major order, a block at a time.
class Blocks {
 public:
  explicit Blocks(const OfframpTensor& tensor) : tensor_(tensor), next_(tensor.data) {
    for (int64_t axis = tensor.dimensions - 1; axis >= 0; --axis) {
      dense_ = dense_ && (tensor.shape[axis] == 1 || tensor.strides[axis] == count_ * tensor.item_size);
      count_ *= tensor.shape[axis];
    }
  }

  [[nodiscard]] int64_t count() const { return count_; }

  const char* take(int count) {
    const int size = tensor_.item_size;
    if (dense_) return (next_ += count * size) - count * size;
    for (int i = 0; i < count; ++i) {
      size == 4 ? std::memcpy(gathered_ + i * 4, next_, 4) : std::memcpy(gathered_ + i * size, next_, size);
      for (int64_t axis = tensor_.dimensions - 1; axis >= 0; --axis) {
        next_ += tensor_.strides[axis];
        if (++index_[axis] < tensor_.shape[axis]) break;
        next_ -= tensor_.strides[axis] * tensor_.shape[axis];
        index_[axis] = 0;
      }
    }
    return gathered_;
  }

 private:
  const OfframpTensor& tensor_;
  const char* next_;
  int64_t count_ = 1;
  bool dense_ = true;
  int64_t index_[kMostDimensions] = {};
  char gathered_[kBlock * kLargestItem];
};

}  // namespace

void OFFRAMP_KERNEL(const OfframpTensor* tensor, OfframpFingerprint* result) {
  Blocks blocks(*tensor);
  Totals totals;
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  for (int64_t done = 0; done < blocks.count(); done += kBlock) {
    const int count = blocks.count() - done < kBlock ? static_cast<int>(blocks.count() - done) : kBlock;
    const char* block = blocks.take(count);
    totals.sign = (scramble(done / kBlock) & 1) != 0 ? 1 : -1;
    add_block(block, count, *tensor, totals);
    XXH3_64bits_update(&hash, block, static_cast<size_t>(count) * tensor->item_size);
  }
  *result = {.hash = XXH3_64bits_digest(&hash), .nonfinite = totals.nonfinite};
  if (totals.min > totals.max) return;
  result->min = totals.min;
  result->max = totals.max;
  result->mean = totals.sum / static_cast<double>(blocks.count() - totals.nonfinite);
  result->norm = __builtin_sqrt(totals.squares);
  for (int row = 0; row < 4; ++row) {
    for (int lane = 0; lane < kLanes; ++lane) {
      result->sketch[row] += __builtin_parity(row & lane) != 0 ? -totals.lanes[lane] : totals.lanes[lane];
    }
  }
}
