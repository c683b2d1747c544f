// Plan averages, surprise and softmax sampling. rlkit/kernels/surprise.py defines the results.
// `plans` holds rows as wide as `mean`, which is not empty.
#pragma once

#include "echo/views.h"

namespace rlkit::echo {

// Moves `mean` towards each plan in turn.
void moving_average(Reals plans, double decay, MutableReals mean);

void surprise(Reals plans, Reals mean, Reals reward, double alpha, MutableReals score);

// Turns each uniform fraction into an index of `score`, which is not empty. Throws
// std::invalid_argument if a fraction is outside [0, 1) or the softmax is not finite.
void softmax_sample(Reals score, Reals fraction, double temperature, double beta,
                    MutableIntegers index, MutableReals weight);

}  // namespace rlkit::echo
