#include "echo/bandwidth.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace rlkit::echo {
namespace {

// t(t + 1)/2, halving the even factor first so that the product fits.
std::int64_t triangle(std::int64_t length) { return (length + 1) / 2 * (length | 1); }

}  // namespace

void attended_pairs(Integers length, Integers reused, MutableIntegers pairs) {
  for (std::size_t i = 0; i < length.size(); ++i) {
    const std::int64_t whole = length[i];
    if (whole < 0 || whole > UINT32_MAX) {
      throw std::invalid_argument("A length must be from 0 to 2^32 - 1.");
    }
    pairs[i] = triangle(whole) - triangle(std::clamp<std::int64_t>(reused[i], 0, whole));
  }
}

void priorities(Reals reward, Reals cost, Reals wait, double eps, MutableReals priority) {
  for (std::size_t i = 0; i < reward.size(); ++i) {
    priority[i] = reward[i] / (cost[i] + wait[i] + eps);
  }
}

Totals totals(Reals reward, Reals rollout_cost, Reals learner_cost) {
  double learner = 0;
  for (const double loss : learner_cost) learner += std::abs(loss);
  return {std::accumulate(reward.begin(), reward.end(), 0.0),
          std::accumulate(rollout_cost.begin(), rollout_cost.end(), 0.0) + learner};
}

}  // namespace rlkit::echo
