// The vectorised primitives, as one table of functions per instruction set.
//
// The units that fill these tables are compiled with their own CPU flags. An inline function or
// template that they shared with other units could be emitted with those flags and then chosen by
// the linker for everyone. So this header holds only plain data, and takes pointers, not spans.
#pragma once

#include <cstddef>

namespace rlkit::nn {

using Index = std::ptrdiff_t;

// A batch is held in strips of kStrip rows. Within a strip, feature f of row r is at
// f * kStrip + r, so that vectors run along the batch however narrow the layer is.
constexpr Index kStrip = 16;

// The most strips and input features that one call of `weight_gradient` takes.
constexpr Index kGradientStrips = 16;
constexpr Index kGradientInputs = 64;

enum class Activation { kRelu, kTanh };

// Element (i, j) is at data[i * row_step + j * column_step].
struct Strided {
  const float* data;
  Index rows, columns, row_step, column_step;
};

// What `affine` does to its results while they are still in registers.
struct Finish {
  enum Kind { kNothing, kActivate, kSlope } kind;
  Activation activation;
  const float* activated;  // for kSlope, as in `activate_backward`, and laid out like the results
};

// The constants of one Adam step.
struct AdamStep {
  float grad_scale;
  float mean_rate;    // 1 - beta1
  float square_keep;  // beta2
  float square_rate;  // 1 - beta2
  float root_scale;   // 1 / sqrt(1 - beta2^step)
  float eps;
  float step_size;  // lr / (1 - beta1^step)
};

// `pitch` is the distance from one strip to the next.
struct Simd {
  const char* name;

  // to[j][i] = from[i][j]. Each of the `columns` rows of `to` is filled with zeros up to `width`.
  void (*transpose)(const float* from, Index from_step, Index rows, Index columns, float* to,
                    Index to_step, Index width);
  // out = finish(matrix * in + bias) for each row of each strip. `bias` may be null.
  void (*affine)(const Strided& matrix, const float* bias, const float* in, float* out,
                 Index strips, Index pitch, const Finish& finish);
  // out = weight * in + bias for one contiguous row.
  void (*affine_row)(const float* weight, const float* bias, Index outputs, Index inputs,
                     const float* in, float* out);
  // gradient[o * step + i] += the sum over the batch of delta[o] * in[i].
  void (*weight_gradient)(const float* delta, Index outputs, const float* in, Index inputs,
                          Index strips, Index pitch, float* gradient, Index step);
  // gradient[o] += the sum over the batch of delta[o].
  void (*bias_gradient)(const float* delta, Index outputs, Index strips, Index pitch,
                        float* gradient);

  void (*activate)(Activation activation, float* values, Index size);
  // Multiplies `delta` by the slope of the activation that gave `activated`. Whole strips only.
  void (*activate_backward)(Activation activation, const float* activated, float* delta,
                            Index size);
  void (*exp)(float* values, Index size);

  double (*sum_of_squares)(const float* values, Index size);
  void (*adam)(const AdamStep& step, float* params, float* grads, float* mean, float* square,
               Index size);
  // target += rate * (source - target)
  void (*blend)(float* target, const float* source, float rate, Index size);
};

extern const Simd kAvx512, kAvx2, kNeon, kScalar;

}  // namespace rlkit::nn
