// Observation normalisation. rlkit/kernels/acting.py defines the result.
#pragma once

#include <algorithm>

#include "nn/views.h"

namespace rlkit::nn {

inline void normalize(Matrix x, Floats mean, Floats scale, float clip, MutableMatrix out) {
  for (Index row = 0; row < x.rows; ++row) {
    for (Index i = 0; i < x.columns; ++i) {
      // With the value as their first argument, max and min keep a NaN.
      out[row][i] = std::min(std::max((x[row][i] - mean[i]) * scale[i], -clip), clip);
    }
  }
}

}  // namespace rlkit::nn
