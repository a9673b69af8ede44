// The C interface of fingerprint.so, which python/offramp/snapshot/fingerprint.py calls through ctypes.
// docs/pack-format.md fixes the meaning of each figure, as packs of every release must stay comparable.
#pragma once

#include <cstdint>

extern "C" {

// The kinds of element. Any other is hashed as bytes, and has no statistics.
enum OfframpKind : int32_t { kOpaque, kSigned, kUnsigned, kFloat, kBrainFloat };

struct OfframpTensor {
  const char* data;
  int32_t kind;
  int32_t item_size;
  int64_t dimensions;
  const int64_t* shape;
  const int64_t* strides;  // in bytes
};

struct OfframpFingerprint {
  uint64_t hash;  // XXH3 of the elements in row-major order
  int64_t nonfinite;
  // Of the finite elements.
  double min, max, mean, norm;
  // Fixed pseudo-random projections. The root mean square of their differences estimates the distance of two tensors.
  double sketch[4];
};

// One pass, in any memory layout, with no copy larger than the first-level cache.
void offramp_fingerprint(const OfframpTensor* tensor, OfframpFingerprint* result);

// kernel.cpp, as compiled for each instruction set.
void offramp_fingerprint_baseline(const OfframpTensor* tensor, OfframpFingerprint* result);
void offramp_fingerprint_v3(const OfframpTensor* tensor, OfframpFingerprint* result);
void offramp_fingerprint_v4(const OfframpTensor* tensor, OfframpFingerprint* result);
}
