// The primitives on AVX2 with FMA. scalar.cpp says what each operation means.
#include <immintrin.h>

#include "nn/simd/simd.h"

namespace rlkit::nn {
namespace {

using Vec = __m256;
constexpr int kLanes = 8;
constexpr int kTileVectors = 2;

inline __m256i first_lanes(Index n) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(n)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

inline Vec splat(float x) { return _mm256_set1_ps(x); }
inline Vec load(const float* p) { return _mm256_loadu_ps(p); }
inline void store(float* p, Vec x) { _mm256_storeu_ps(p, x); }
inline Vec load_part(const float* p, Index n) { return _mm256_maskload_ps(p, first_lanes(n)); }
inline void store_part(float* p, Vec x, Index n) { _mm256_maskstore_ps(p, first_lanes(n), x); }
inline Vec mul_add(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
inline Vec root(Vec x) { return _mm256_sqrt_ps(x); }
inline Vec at_least(Vec x, Vec low) { return _mm256_max_ps(low, x); }
inline Vec at_most(Vec x, Vec high) { return _mm256_min_ps(high, x); }
inline Vec gated(Vec x, Vec gate) {
  return _mm256_and_ps(_mm256_cmp_ps(gate, splat(0), _CMP_NLE_UQ), x);
}
inline Vec shift_to_exponent(Vec x) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}
inline Vec zip_low(Vec a, Vec b) {
  return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}
inline Vec zip_high(Vec a, Vec b) {
  return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

#include "nn/simd/table.inc"

}  // namespace

constinit const Simd kAvx2 = make_table("avx2");

}  // namespace rlkit::nn
