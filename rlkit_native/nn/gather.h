// Gathers of rows, and their gradients. rlkit/kernels/gather.py defines the results.
#pragma once

#include <cstdint>

#include "nn/views.h"

namespace rlkit::nn {

using Indices = std::span<const std::int64_t>;

// Throws std::invalid_argument unless each of `index` is in [0, rows).
void check_rows(Indices index, Index rows, const char* name);

// The gradient of x[index].
void take_rows_backward(Matrix d_taken, Indices index, MutableMatrix d_x);

// The `size` steps up to each of `rows`, in runs of `lengths` that are laid end to end.
struct Windows {
  Indices lengths, rows;
  Index size;
};

// `memory` has a row of size - 1 tokens for each run. Without data, it is all zeros.
void take_windows(const Windows& windows, Matrix tokens, Matrix memory, MutableMatrix taken);
void take_windows_backward(const Windows& windows, Matrix d_taken, MutableMatrix d_tokens);

}  // namespace rlkit::nn
