#include "pack/fingerprint/fingerprint.h"

void offramp_fingerprint(const OfframpTensor* tensor, OfframpFingerprint* result) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq")) {
    return offramp_fingerprint_v4(tensor, result);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    return offramp_fingerprint_v3(tensor, result);
  }
#endif
  offramp_fingerprint_baseline(tensor, result);
}
