// Picking one column of a row, shared by the kernels for discrete actions.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>

#include "nn/views.h"

namespace rlkit::nn {

// Which columns of each row may be chosen. Without data, all may.
struct Mask : Rows<const std::uint8_t> {
  bool allows(Index row, Index column) const { return !data || (*this)[row][column]; }
};

// The value, or the lowest finite float where it is masked.
inline float masked(Matrix values, Mask mask, Index row, Index column) {
  return mask.allows(row, column) ? values[row][column] : std::numeric_limits<float>::lowest();
}

// The first of the largest allowed values. As in torch, NaN counts as the largest.
inline Index best_allowed(Matrix values, Mask mask, Index row) {
  Index best = 0;
  float largest = -std::numeric_limits<float>::infinity();
  for (Index column = 0; column < values.columns; ++column) {
    const float value = masked(values, mask, row, column);
    if (std::isnan(value)) return column;
    best = value > largest ? column : best;
    largest = value > largest ? value : largest;
  }
  return best;
}

// The column that an action names.
inline Index column_of(float action, Index columns) {
  if (action >= 0 && action < static_cast<float>(columns)) {
    const auto column = static_cast<Index>(action);
    if (static_cast<float>(column) == action) return column;
  }
  throw std::invalid_argument("The action " + std::to_string(action) +
                              " is not a whole number from 0 to " + std::to_string(columns - 1) +
                              ".");
}

}  // namespace rlkit::nn
