#include "nn/discrete.h"

#include <algorithm>

#include "nn/cpu.h"

namespace rlkit::nn {
namespace {

// Counts the allowed actions, and refuses a row from which no choice would mean anything.
Index checked_choices(Matrix values, Mask mask, Index row, const char* what) {
  Index allowed = 0;
  for (Index column = 0; column < values.columns; ++column) {
    if (!mask.allows(row, column)) continue;
    if (!std::isfinite(values[row][column])) refuse_non_finite(what, row);
    ++allowed;
  }
  if (allowed == 0) {
    throw std::invalid_argument("The mask allows no action in row " + std::to_string(row) + ".");
  }
  return allowed;
}

float checked_uniform(float uniform) {
  if (uniform >= 0 && uniform <= 1) return uniform;
  throw std::invalid_argument("uniform must be from 0 to 1, but holds " + std::to_string(uniform) +
                              ".");
}

// The first choice whose running weight passes uniform * total, or reaches the total.
template <class Weight>
Index inverse_cdf(Index choices, Weight weight, float total, float uniform) {
  const float threshold = checked_uniform(uniform) * total;
  float running = 0;
  for (Index column = 0; column + 1 < choices; ++column) {
    running += weight(column);
    if (running > threshold || running >= total) return column;
  }
  return choices - 1;
}

// A batch's softmax before normalisation, with one vectorised exp for all of it. It lives in this
// thread's scratch memory.
class Softmax {
 public:
  Softmax(Matrix logits, Mask mask) : mask_(mask) {
    float* memory = scratch(2 * logits.size());
    shifted_ = {memory, logits.rows, logits.columns};
    weights_ = {memory + logits.size(), logits.rows, logits.columns};
    for (Index row = 0; row < logits.rows; ++row) {
      float largest = masked(logits, mask, row, 0);
      for (Index column = 1; column < logits.columns; ++column) {
        largest = std::max(largest, masked(logits, mask, row, column));
      }
      for (Index column = 0; column < logits.columns; ++column) {
        shifted_[row][column] = weights_[row][column] = masked(logits, mask, row, column) - largest;
      }
    }
    const FlushDenormals flush;
    simd().exp(weights_.data, weights_.size());
  }

  // The logit less its row's largest, and the exp of that.
  float shifted(Index row, Index column) const { return shifted_[row][column]; }
  float weight(Index row, Index column) const { return weights_[row][column]; }

  float total(Index row) const {
    float sum = 0;
    for (Index column = 0; column < weights_.columns; ++column) sum += weight(row, column);
    return sum;
  }

  // The expectation of offset - shifted. With the log of the total as offset, it is the entropy.
  float surprise(Index row, float total, float offset) const {
    float sum = 0;
    for (Index column = 0; column < weights_.columns; ++column) {
      if (mask_.allows(row, column)) sum += weight(row, column) * (offset - shifted(row, column));
    }
    return sum / total;
  }

 private:
  Mask mask_;
  MutableMatrix shifted_, weights_;
};

}  // namespace

void categorical_act(Matrix logits, Matrix uniform, Mask mask, MutableFloats action,
                     MutableFloats log_prob) {
  const Softmax softmax(logits, mask);
  for (Index row = 0; row < logits.rows; ++row) {
    checked_choices(logits, mask, row, "logits");
    const float total = softmax.total(row);
    const auto weight = [&](Index column) { return softmax.weight(row, column); };
    const Index chosen = uniform.data ? inverse_cdf(logits.columns, weight, total, uniform[row][0])
                                      : best_allowed(logits, mask, row);
    action[row] = static_cast<float>(chosen);
    log_prob[row] = softmax.shifted(row, chosen) - std::log(total);
  }
}

void epsilon_greedy_act(Matrix q, Matrix uniform, Mask mask, double epsilon, MutableFloats action,
                        MutableFloats log_prob) {
  for (Index row = 0; row < q.rows; ++row) {
    const auto allowed = static_cast<float>(checked_choices(q, mask, row, "Q-values"));
    const Index best = best_allowed(q, mask, row);
    Index chosen = best;
    if (uniform.data && checked_uniform(uniform[row][0]) < static_cast<float>(epsilon)) {
      const auto weight = [&](Index column) { return mask.allows(row, column) ? 1.0f : 0.0f; };
      chosen = inverse_cdf(q.columns, weight, allowed, uniform[row][1]);
    }
    const double chance = epsilon / allowed + (chosen == best ? 1 - epsilon : 0);
    action[row] = static_cast<float>(chosen);
    log_prob[row] = uniform.data ? std::log(static_cast<float>(chance)) : 0;
  }
}

void categorical_score(Matrix logits, Floats action, Mask mask, MutableFloats log_prob,
                       MutableFloats entropy) {
  const Softmax softmax(logits, mask);
  for (Index row = 0; row < logits.rows; ++row) {
    const float total = softmax.total(row), log_total = std::log(total);
    log_prob[row] = softmax.shifted(row, column_of(action[row], logits.columns)) - log_total;
    entropy[row] = softmax.surprise(row, total, log_total);
  }
}

// d log p(a) / d logit_j = [j = a] - p_j, and dH / d logit_j = -p_j (log p_j + H). The log of the
// total cancels in log p_j + H.
void categorical_score_backward(Matrix logits, Floats action, Mask mask, Floats d_log_prob,
                                Floats d_entropy, MutableMatrix d_logits) {
  const Softmax softmax(logits, mask);
  for (Index row = 0; row < logits.rows; ++row) {
    const Index chosen = column_of(action[row], logits.columns);
    const float total = softmax.total(row), surprise = softmax.surprise(row, total, 0);
    for (Index column = 0; column < logits.columns; ++column) {
      const float p = softmax.weight(row, column) / total;
      const float gradient = d_log_prob[row] * (static_cast<float>(column == chosen) - p) -
                             d_entropy[row] * p * (softmax.shifted(row, column) + surprise);
      d_logits[row][column] = mask.allows(row, column) ? gradient : 0;
    }
  }
}

}  // namespace rlkit::nn
