// The primitives on AArch64's NEON. scalar.cpp says what each operation means.
#include <arm_neon.h>

#include "nn/simd/simd.h"

namespace rlkit::nn {
namespace {

using Vec = float32x4_t;
constexpr int kLanes = 4;
constexpr int kTileVectors = 4;

inline Vec splat(float x) { return vdupq_n_f32(x); }
inline Vec load(const float* p) { return vld1q_f32(p); }
inline void store(float* p, Vec x) { vst1q_f32(p, x); }
inline Vec load_part(const float* p, Index n) {
  return Vec{p[0], n > 1 ? p[1] : 0.0f, n > 2 ? p[2] : 0.0f, 0.0f};
}
inline void store_part(float* p, Vec x, Index n) {
  vst1q_lane_f32(p, x, 0);
  if (n > 1) vst1q_lane_f32(p + 1, x, 1);
  if (n > 2) vst1q_lane_f32(p + 2, x, 2);
}
inline Vec mul_add(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
inline Vec root(Vec x) { return vsqrtq_f32(x); }
inline Vec at_least(Vec x, Vec low) { return vmaxq_f32(x, low); }
inline Vec at_most(Vec x, Vec high) { return vminq_f32(x, high); }
inline Vec gated(Vec x, Vec gate) { return vbslq_f32(vclezq_f32(gate), splat(0), x); }
inline Vec shift_to_exponent(Vec x) {
  return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23));
}
inline Vec zip_low(Vec a, Vec b) { return vzip1q_f32(a, b); }
inline Vec zip_high(Vec a, Vec b) { return vzip2q_f32(a, b); }

#include "nn/simd/table.inc"

}  // namespace

constinit const Simd kNeon = make_table("neon");

}  // namespace rlkit::nn
