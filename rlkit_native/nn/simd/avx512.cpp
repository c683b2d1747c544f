// The primitives on AVX-512F. scalar.cpp says what each operation means.

// GCC 12 warns about the deliberately undefined vectors inside its own intrinsics.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>

#include "nn/simd/simd.h"

namespace rlkit::nn {
namespace {

using Vec = __m512;
constexpr int kLanes = 16;
constexpr int kTileVectors = 4;

inline __mmask16 first_lanes(Index n) { return static_cast<__mmask16>((1u << n) - 1); }

inline Vec splat(float x) { return _mm512_set1_ps(x); }
inline Vec load(const float* p) { return _mm512_loadu_ps(p); }
inline void store(float* p, Vec x) { _mm512_storeu_ps(p, x); }
inline Vec load_part(const float* p, Index n) { return _mm512_maskz_loadu_ps(first_lanes(n), p); }
inline void store_part(float* p, Vec x, Index n) { _mm512_mask_storeu_ps(p, first_lanes(n), x); }
inline Vec mul_add(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
inline Vec root(Vec x) { return _mm512_sqrt_ps(x); }
inline Vec at_least(Vec x, Vec low) { return _mm512_max_ps(low, x); }
inline Vec at_most(Vec x, Vec high) { return _mm512_min_ps(high, x); }
inline Vec gated(Vec x, Vec gate) {
  return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(gate, splat(0), _CMP_NLE_UQ), x);
}
inline Vec shift_to_exponent(Vec x) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23));
}
inline Vec zip_low(Vec a, Vec b) {
  return _mm512_permutex2var_ps(
      a, _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), b);
}
inline Vec zip_high(Vec a, Vec b) {
  return _mm512_permutex2var_ps(
      a, _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31), b);
}

#include "nn/simd/table.inc"

}  // namespace

constinit const Simd kAvx512 = make_table("avx512");

}  // namespace rlkit::nn
