// Return estimators. rlkit/kernels/returns.py defines the results.
#pragma once

#include <cstdint>

#include "nn/views.h"

namespace rlkit::nn {

// Throws std::invalid_argument unless each successor is a later row or -1.
void gae(Floats reward, Floats value, Floats next_value, std::span<const std::uint8_t> terminated,
         std::span<const std::int64_t> successor, double gamma, double lambda,
         MutableFloats advantage);

}  // namespace rlkit::nn
