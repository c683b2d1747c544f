// The primitives in portable C++, and the meaning of the operations that every instruction set
// supplies. Vec also has + - * and /.
#include <bit>
#include <cmath>
#include <cstdint>

#include "nn/simd/simd.h"

namespace rlkit::nn {
namespace {

using Vec = float;
constexpr int kLanes = 1;
// The width of a product's register tile: at most 4, and a power of two.
constexpr int kTileVectors = 4;

inline Vec splat(float x) { return x; }
inline Vec load(const float* p) { return *p; }
inline void store(float* p, Vec x) { *p = x; }
// These touch only the first n lanes, for 0 < n < kLanes. The other lanes load as zero.
inline Vec load_part(const float*, Index) { return 0; }
inline void store_part(float*, Vec, Index) {}
inline Vec mul_add(Vec a, Vec b, Vec c) { return a * b + c; }
inline Vec root(Vec x) { return std::sqrt(x); }
// These keep a NaN in x.
inline Vec at_least(Vec x, Vec low) { return x < low ? low : x; }
inline Vec at_most(Vec x, Vec high) { return x > high ? high : x; }
inline Vec gated(Vec x, Vec gate) { return gate <= 0 ? 0 : x; }
inline Vec shift_to_exponent(Vec x) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) << 23);
}
// The first and second halves of a[0], b[0], a[1], b[1], ...
inline Vec zip_low(Vec a, Vec) { return a; }
inline Vec zip_high(Vec, Vec b) { return b; }

#include "nn/simd/table.inc"

}  // namespace

constinit const Simd kScalar = make_table("scalar");

}  // namespace rlkit::nn
