#include "nn/losses.h"

#include <algorithm>
#include <numeric>

#include "nn/cpu.h"

namespace rlkit::nn {
namespace {

struct Standardizer {
  double mean = 0, scale = 1;

  float operator()(float x) const { return static_cast<float>((x - mean) * scale); }
};

Standardizer fit_standardizer(Floats values) {
  if (values.size() < 2) return {};
  const auto count = static_cast<double>(values.size());
  double mean = 0, squares = 0;
  for (const float x : values) mean += x;
  mean /= count;
  for (const float x : values) squares += (x - mean) * (x - mean);
  return {mean, 1 / (std::sqrt(squares / (count - 1)) + 1e-8)};
}

// Values of weight 0 are skipped, so they need not be finite.
Standardizer fit_standardizer(Floats values, Floats weights) {
  if (weights.empty()) return fit_standardizer(values);
  if (std::ranges::count_if(weights, [](float weight) { return weight > 0; }) < 2) return {};
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double mean = 0, squares = 0, freedom = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (weights[i] > 0) mean += weights[i] / total * values[i];
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double share = weights[i] / total;
    if (share > 0) squares += share * (values[i] - mean) * (values[i] - mean);
    freedom += share * (1 - share);
  }
  return {mean, 1 / (std::sqrt(squares / freedom) + 1e-8)};
}

double weight_at(Floats weights, Index row) { return weights.empty() ? 1 : weights[row]; }

}  // namespace

PpoFigures ppo_loss(const PpoBatch& batch, const PpoOptions& options, const PpoGradients& grads) {
  const FlushDenormals flush;
  const Index size = std::ssize(batch.log_prob);
  const Standardizer standardize = options.normalize_advantage
                                       ? fit_standardizer(batch.advantage, batch.policy_weight)
                                       : Standardizer{};
  float* ratios = scratch(size);
  for (Index i = 0; i < size; ++i) ratios[i] = batch.log_prob[i] - batch.old_log_prob[i];
  simd().exp(ratios, size);

  const double share = 1 / static_cast<double>(size);
  const auto low = static_cast<float>(1 - options.clip_range);
  const auto high = static_cast<float>(1 + options.clip_range);
  double squared_error = 0, entropy = 0;
  for (Index i = 0; i < size; ++i) {
    const double weight = weight_at(batch.weight, i);
    const float error = batch.value[i] - batch.returns[i];
    squared_error += weight * (error * error);
    entropy += weight * batch.entropy[i];
    grads.entropy[i] = static_cast<float>(-share * options.ent_coef * weight);
    grads.value[i] = static_cast<float>(2 * share * options.vf_coef * error * weight);
  }
  double objective = 0, kl = 0, clips = 0, total_weight = 0;
  for (Index i = 0; i < size; ++i) {
    const double weight = weight_at(batch.policy_weight, i);
    grads.log_prob[i] = 0;
    if (weight == 0) continue;
    const float ratio = ratios[i], clipped = std::min(std::max(ratio, low), high);
    const float advantage = standardize(batch.advantage[i]);
    const float free = ratio * advantage, bound = clipped * advantage;
    objective += weight * std::min(free, bound);
    kl += weight * (ratio - 1 - (batch.log_prob[i] - batch.old_log_prob[i]));
    clips += weight * (ratio != clipped);
    total_weight += weight;
    if (!(bound < free)) grads.log_prob[i] = static_cast<float>(-share * free * weight);
  }
  const double policy_share = total_weight > 0 ? 1 / total_weight : 0;
  const double loss = -objective + options.vf_coef * squared_error - options.ent_coef * entropy;
  return {.loss = share * loss,
          .policy_loss = -share * objective,
          .value_loss = share * squared_error,
          .entropy = share * entropy,
          .approx_kl = policy_share * kl,
          .clip_fraction = policy_share * clips};
}

void q_target(Matrix next_q, Matrix chooser, Mask mask, Floats reward, Floats discount,
              MutableFloats target) {
  for (Index row = 0; row < next_q.rows; ++row) {
    target[row] = reward[row] + discount[row] * next_q[row][best_allowed(chooser, mask, row)];
  }
}

double td_loss(Matrix q, Floats action, Floats target, Floats weight, float huber,
               MutableFloats error, MutableMatrix d_q) {
  std::fill_n(d_q.data, d_q.size(), 0.0f);
  const Index count = action.empty() ? q.columns : 1;
  const float share = 1 / static_cast<float>(q.rows);
  double loss = 0;
  for (Index row = 0; row < q.rows; ++row) {
    const Index first = action.empty() ? 0 : column_of(action[row], q.columns);
    float distances = 0;
    for (Index column = first; column < first + count; ++column) {
      const float difference = q[row][column] - target[row], distance = std::abs(difference);
      const float quadratic = std::min(distance, huber);
      loss += weight[row] * (quadratic * (distance - 0.5f * quadratic));
      d_q[row][column] = share * weight[row] * std::copysign(quadratic, difference);
      distances += distance;
    }
    error[row] = distances / static_cast<float>(count);
  }
  return loss / static_cast<double>(q.rows);
}

}  // namespace rlkit::nn
