#include "nn/gather.h"

#include <algorithm>
#include <vector>

namespace rlkit::nn {
namespace {

struct Place {
  Index run, position;
};

// The place of each of `count` tokens.
std::vector<Place> places_of(const Windows& windows, Index count) {
  check_rows(windows.rows, count, "rows");
  std::vector<Place> places(count);
  Index row = 0, run = 0;
  for (const std::int64_t length : windows.lengths) {
    if (length < 0 || length > count - row) break;
    for (Index position = 0; position < length; ++position) places[row++] = {run, position};
    ++run;
  }
  if (row != count || run != std::ssize(windows.lengths)) {
    throw std::invalid_argument("lengths must be at least 0 and add up to the " +
                                std::to_string(count) + " tokens.");
  }
  return places;
}

void add(const float* from, Index size, float* to) {
  for (Index i = 0; i < size; ++i) to[i] += from[i];
}

}  // namespace

void check_rows(Indices index, Index rows, const char* name) {
  for (const std::int64_t row : index) {
    if (row < 0 || row >= rows) {
      throw std::invalid_argument(std::string(name) + " holds " + std::to_string(row) +
                                  ", but there are " + std::to_string(rows) + " rows.");
    }
  }
}

void take_rows_backward(Matrix d_taken, Indices index, MutableMatrix d_x) {
  check_rows(index, d_x.rows, "index");
  std::fill_n(d_x.data, d_x.size(), 0.0f);
  for (Index i = 0; i < d_taken.rows; ++i) add(d_taken[i], d_x.columns, d_x[index[i]]);
}

void take_windows(const Windows& windows, Matrix tokens, Matrix memory, MutableMatrix taken) {
  const std::vector<Place> places = places_of(windows, tokens.rows);
  for (Index i = 0; i < taken.rows; ++i) {
    const Index row = windows.rows[i];
    const Index inside = std::min(places[row].position + 1, windows.size);
    const Index before = (windows.size - inside) * tokens.columns;
    if (memory.data) {
      std::copy_n(memory[places[row].run + 1] - before, before, taken[i]);
    } else {
      std::fill_n(taken[i], before, 0.0f);
    }
    std::copy_n(tokens[row + 1 - inside], inside * tokens.columns, taken[i] + before);
  }
}

void take_windows_backward(const Windows& windows, Matrix d_taken, MutableMatrix d_tokens) {
  const std::vector<Place> places = places_of(windows, d_tokens.rows);
  std::fill_n(d_tokens.data, d_tokens.size(), 0.0f);
  for (Index i = 0; i < d_taken.rows; ++i) {
    const Index row = windows.rows[i];
    const Index inside = std::min(places[row].position + 1, windows.size);
    const Index size = inside * d_tokens.columns;
    add(d_taken[i + 1] - size, size, d_tokens[row + 1 - inside]);
  }
}

}  // namespace rlkit::nn
