// Passes over a flat parameter buffer. rlkit/kernels/optim.py defines the results.
#pragma once

#include <cstdint>

#include "nn/views.h"

namespace rlkit::nn {

struct AdamOptions {
  double lr, beta1, beta2, eps, max_norm;
};

// Returns the norm of `grads` before clipping. If that is not finite, nothing is changed.
double adam_step(MutableFloats params, MutableFloats grads, MutableFloats mean,
                 MutableFloats square, std::int64_t step, const AdamOptions& options);

void polyak(MutableFloats target, Floats source, float tau);

}  // namespace rlkit::nn
