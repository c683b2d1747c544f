// Return estimators. rlkit/kernels/returns.py defines the results.
#pragma once

#include <cstdint>

#include "nn/views.h"

namespace rlkit::nn {

// The estimators throw std::invalid_argument unless each successor is a later row or -1.
struct Steps {
  Floats reward, value, next_value;
  std::span<const std::uint8_t> terminated;
  std::span<const std::int64_t> successor;
};

struct VtraceOptions {
  double gamma, lambda, rho_clip, c_clip;
};

void gae(const Steps& steps, double gamma, double lambda, MutableFloats advantage);

void vtrace(const Steps& steps, Floats log_ratio, const VtraceOptions& options,
            MutableFloats advantage, MutableFloats target);

}  // namespace rlkit::nn
