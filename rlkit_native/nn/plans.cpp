#include "nn/plans.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "nn/cpu.h"

namespace rlkit::nn {
namespace {

constexpr float kSlope = 1.5f;  // log σ = kSlope × (spread − 1)

// What brings each column to about unit size.
std::vector<float> unit_scales(Matrix targets) {
  std::vector<double> sizes(targets.columns);
  for (Index i = 0; i < targets.rows; ++i) {
    for (Index j = 0; j < targets.columns; ++j) sizes[j] += double{targets[i][j]} * targets[i][j];
  }
  for (double& size : sizes) size = std::sqrt(size / targets.rows);
  const double least = 0.05 * std::accumulate(sizes.begin(), sizes.end(), 0.0) / targets.columns;
  std::vector<float> scales;
  for (const double size : sizes) scales.push_back(static_cast<float>(1 / (size + least + 1e-8)));
  return scales;
}

}  // namespace

void draw_plans(const PlanDraw& draw, MutableMatrix mean, MutableMatrix sample, MutableFloats kl,
                MutableMatrix deviation) {
  const auto& [gaussians, later, noise] = draw;
  check_rows(later, gaussians.rows, "later");
  const Index width = noise.columns;
  for (Index i = 0; i < gaussians.rows; ++i) {
    for (Index j = 0; j < width; ++j) deviation[i][j] = kSlope * (gaussians[i][width + j] - 1);
  }
  simd().exp(deviation.data, deviation.size());
  float* terms = scratch(width);
  for (Index i = 0; i < noise.rows; ++i) {
    const float *now = gaussians[i], *next = gaussians[later[i]];
    const float *sigma = deviation[i], *next_sigma = deviation[later[i]];
    std::copy_n(now, width, mean[i]);
    for (Index j = 0; j < width; ++j) sample[i][j] = now[j] + sigma[j] * noise[i][j];
    for (Index j = 0; j < width; ++j) {
      const float ratio = next_sigma[j] / sigma[j], gap = (next[j] - now[j]) / sigma[j];
      terms[j] = (ratio * ratio + gap * gap - 1) / 2 - kSlope * (next[width + j] - now[width + j]);
    }
    kl[i] = static_cast<float>(std::reduce(terms, terms + width, 0.0) / width);
  }
}

void draw_plans_backward(const PlanDraw& draw, Matrix deviation, Matrix d_mean, Matrix d_sample,
                         Floats d_kl, MutableMatrix d_gaussians) {
  const auto& [gaussians, later, noise] = draw;
  check_rows(later, gaussians.rows, "later");
  const Index width = noise.columns;
  std::fill_n(d_gaussians.data, d_gaussians.size(), 0.0f);
  for (Index i = 0; i < noise.rows; ++i) {
    const float *now = gaussians[i], *next = gaussians[later[i]];
    const float *sigma = deviation[i], *next_sigma = deviation[later[i]];
    float *d_now = d_gaussians[i], *d_next = d_gaussians[later[i]];
    for (Index j = 0; j < width; ++j) d_now[j] += d_mean[i][j] + d_sample[i][j];
    for (Index j = 0; j < width; ++j) {
      d_now[width + j] += kSlope * d_sample[i][j] * sigma[j] * noise[i][j];
    }
    if (d_kl[i] == 0) continue;
    const float share = d_kl[i] / width;
    for (Index j = 0; j < width; ++j) {
      const float pull = share * (next[j] - now[j]) / (sigma[j] * sigma[j]);
      d_next[j] += pull;
      d_now[j] -= pull;
    }
    for (Index j = 0; j < width; ++j) {
      const float ratio = next_sigma[j] / sigma[j], gap = (next[j] - now[j]) / sigma[j];
      d_next[width + j] += kSlope * share * (ratio * ratio - 1);
      d_now[width + j] -= kSlope * share * (ratio * ratio - 1 + gap * gap);
    }
  }
}

PlanFigures plan_loss(const PlanBatch& batch, const PlanOptions& options, MutableMatrix d_guess,
                      MutableFloats d_kl) {
  const Index rows = batch.change.rows, width = batch.change.columns;
  const std::vector<float> scales = unit_scales(batch.change);
  const float reward_scale = unit_scales({batch.reward.data(), rows, 1})[0];
  float* misses = scratch(width);
  double loss = 0, kl = 0, errors = 0, followed = 0;
  for (Index i = 0; i < rows; ++i) {
    const float share = (batch.weight.empty() ? 1 : batch.weight[i]) / rows;
    const float has_next = batch.has_next[i], slope = 2 * options.prediction_weight * share;
    const float change_slope = slope * has_next / width;
    for (Index j = 0; j < width; ++j) {
      const float miss = batch.guess[i][j] - batch.change[i][j] * scales[j];
      misses[j] = miss * miss;
      d_guess[i][j] = change_slope * miss;
    }
    const float miss = batch.guess[i][width] - batch.reward[i] * reward_scale;
    d_guess[i][width] = slope * miss;
    const double error = std::reduce(misses, misses + width, 0.0) / width * has_next + miss * miss;
    const float excess = batch.kl[i] - options.free_bits, price = options.kl_weight * has_next;
    d_kl[i] = excess >= 0 ? share * price : 0;
    loss += share * (options.prediction_weight * error + price * std::max(excess, 0.0f));
    kl += batch.kl[i] * has_next;
    errors += error;
    followed += has_next;
  }
  return {loss, kl / std::max(followed, 1.0), errors / rows};
}

}  // namespace rlkit::nn
