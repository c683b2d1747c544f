// Every primitive, written over Vec. Each instruction set includes this in its unnamed namespace,
// so nothing here is shared between them. For the same reason nothing here uses the standard
// library.

// Arrays of Vec stay in registers only where the loops over them are unrolled and inlined.
#ifdef __GNUC__
#define RLKIT_INLINE inline __attribute__((always_inline))
#define RLKIT_INLINE_LAMBDA __attribute__((always_inline))
#define RLKIT_UNROLL _Pragma("GCC unroll 16")
#else
#define RLKIT_INLINE inline
#define RLKIT_INLINE_LAMBDA
#define RLKIT_UNROLL
#endif

constexpr Index lesser(Index a, Index b) { return a < b ? a : b; }

// The first n > 0 floats, or a whole vector if there are more.
RLKIT_INLINE Vec load_up_to(const float* p, Index n) {
  return n >= kLanes ? load(p) : load_part(p, n);
}

RLKIT_INLINE void store_up_to(float* p, Vec x, Index n) {
  n >= kLanes ? store(p, x) : store_part(p, x, n);
}

#include "nn/simd/elementwise.inc"
#include "nn/simd/lanes.inc"
#include "nn/simd/products.inc"

constexpr Simd make_table(const char* name) {
  return {.name = name,
          .transpose = transpose,
          .affine = affine,
          .affine_row = affine_row,
          .weight_gradient = weight_gradient,
          .bias_gradient = bias_gradient,
          .activate = activate,
          .activate_backward = activate_backward,
          .exp = exponentiate,
          .sum_of_squares = sum_of_squares,
          .adam = adam,
          .blend = blend};
}
