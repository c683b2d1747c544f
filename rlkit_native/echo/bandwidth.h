// The cost model of attention. rlkit/kernels/bandwidth.py defines the results.
#pragma once

#include "echo/views.h"

namespace rlkit::echo {

// Throws std::invalid_argument unless each length is from 0 to 2^32 - 1.
void attended_pairs(Integers length, Integers reused, MutableIntegers pairs);

void priorities(Reals reward, Reals cost, Reals wait, double eps, MutableReals priority);

struct Totals {
  double gain, cost;
};

Totals totals(Reals reward, Reals rollout_cost, Reals learner_cost);

}  // namespace rlkit::echo
