#include "nn/returns.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

namespace rlkit::nn {
namespace {

std::int64_t checked_successor(const Steps& steps, Index row) {
  const std::int64_t later = steps.successor[row], size = std::ssize(steps.successor);
  if (later != -1 && (later <= row || later >= size)) {
    throw std::invalid_argument("successor[" + std::to_string(row) + "] is " +
                                std::to_string(later) + ", but must be -1 or a later row below " +
                                std::to_string(size) + ".");
  }
  return later;
}

double td_error(const Steps& steps, Index row, double gamma) {
  const double bootstrap = steps.terminated[row] ? 0 : gamma * steps.next_value[row];
  return steps.reward[row] + bootstrap - steps.value[row];
}

}  // namespace

void gae(const Steps& steps, double gamma, double lambda, MutableFloats advantage) {
  std::vector<double> exact(advantage.size());
  for (Index row = std::ssize(exact) - 1; row >= 0; --row) {
    const std::int64_t later = checked_successor(steps, row);
    exact[row] = td_error(steps, row, gamma);
    if (later != -1) exact[row] += gamma * lambda * exact[later];
    advantage[row] = static_cast<float>(exact[row]);
  }
}

void vtrace(const Steps& steps, Floats log_ratio, const VtraceOptions& options,
            MutableFloats advantage, MutableFloats target) {
  std::vector<double> correction(advantage.size());  // v - V
  for (Index row = std::ssize(correction) - 1; row >= 0; --row) {
    const std::int64_t later = checked_successor(steps, row);
    const double ratio = std::exp(static_cast<double>(log_ratio[row]));
    double error = td_error(steps, row, options.gamma);
    correction[row] = std::min(ratio, options.rho_clip) * error;
    if (later != -1) {
      const double ahead = options.gamma * options.lambda * correction[later];
      error += ahead;
      correction[row] += std::min(ratio, options.c_clip) * ahead;
    }
    advantage[row] = static_cast<float>(error);
    target[row] = static_cast<float>(steps.value[row] + correction[row]);
  }
}

}  // namespace rlkit::nn
