#include "nn/continuous.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "nn/cpu.h"

namespace rlkit::nn {
namespace {

constexpr float kHalfLog2Pi = 0.918938533204672742f;
constexpr float kLowestLogStd = -20, kHighestLogStd = 2;

float log_density(float z, float log_std) { return -0.5f * z * z - log_std - kHalfLog2Pi; }

float clamped(float log_std) { return std::clamp(log_std, kLowestLogStd, kHighestLogStd); }

float noise_at(Matrix noise, Index row, Index column) {
  return noise.data ? noise[row][column] : 0;
}

void require_finite(Matrix values, const char* what) {
  for (Index i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values.data[i])) refuse_non_finite(what, i / values.columns);
  }
}

// exp(sign * log_std), in this thread's scratch memory.
const float* scales(Floats log_std, float sign) {
  float* result = scratch(std::ssize(log_std));
  std::ranges::transform(log_std, result, [=](float x) { return std::exp(sign * x); });
  return result;
}

// The parts of a squashed sample, each (B, D), in this thread's scratch memory.
struct Squashed {
  Squashed(Matrix params, Matrix noise) {
    const Index rows = params.rows, width = params.columns / 2, size = rows * width;
    float* memory = scratch(4 * size);
    offset = {memory, rows, width};
    u = {memory + size, rows, width};
    tanh = {memory + 2 * size, rows, width};
    decay = {memory + 3 * size, rows, width};
    const FlushDenormals flush;
    const Simd& ops = simd();
    for (Index row = 0; row < rows; ++row) {
      for (Index d = 0; d < width; ++d) offset[row][d] = clamped(params[row][width + d]);
    }
    ops.exp(offset.data, size);
    for (Index row = 0; row < rows; ++row) {
      for (Index d = 0; d < width; ++d) {
        offset[row][d] *= noise_at(noise, row, d);
        u[row][d] = tanh[row][d] = params[row][d] + offset[row][d];
        decay[row][d] = -2 * std::abs(u[row][d]);
      }
    }
    ops.activate(Activation::kTanh, tanh.data, size);
    ops.exp(decay.data, size);
  }

  MutableMatrix offset;  // std * noise
  MutableMatrix u;       // mean + offset
  MutableMatrix tanh;    // tanh(u)
  MutableMatrix decay;   // exp(-2 |u|), for tanh's slope 4 decay / (1 + decay)^2
};

}  // namespace

void gaussian_act(Matrix mean, Floats log_std, Matrix noise, MutableMatrix action,
                  MutableFloats log_prob) {
  require_finite(mean, "means");
  require_finite({log_std.data(), 1, mean.columns}, "log standard deviations");
  const float* deviation = scales(log_std, 1);
  for (Index row = 0; row < mean.rows; ++row) {
    float sum = 0;
    for (Index d = 0; d < mean.columns; ++d) {
      action[row][d] = mean[row][d] + (noise.data ? deviation[d] * noise[row][d] : 0);
      sum += log_density(noise_at(noise, row, d), log_std[d]);
    }
    log_prob[row] = sum;
  }
}

void squashed_act(Matrix params, Matrix noise, MutableMatrix action, MutableFloats log_prob) {
  require_finite(params, "means and log standard deviations");
  const Squashed sample(params, noise);
  const Index width = action.columns;
  std::copy_n(sample.tanh.data, action.size(), action.data);
  for (Index row = 0; row < params.rows; ++row) {
    float sum = 0;
    for (Index d = 0; d < width; ++d) {
      const float log_slope = 2 * (std::numbers::ln2_v<float> - std::abs(sample.u[row][d]) -
                                   std::log(1 + sample.decay[row][d]));
      sum += log_density(noise_at(noise, row, d), clamped(params[row][width + d])) - log_slope;
    }
    log_prob[row] = sum;
  }
}

// d log p / du = 2 tanh(u). log p also falls by 1 for each unit of log std.
void squashed_act_backward(Matrix params, Matrix noise, Matrix d_action, Floats d_log_prob,
                           MutableMatrix d_params) {
  const Squashed sample(params, noise);
  const Index width = d_action.columns;
  for (Index row = 0; row < params.rows; ++row) {
    for (Index d = 0; d < width; ++d) {
      const float decay = sample.decay[row][d], log_std = params[row][width + d];
      const float slope = 4 * decay / ((1 + decay) * (1 + decay));
      const float d_u = d_action[row][d] * slope + d_log_prob[row] * 2 * sample.tanh[row][d];
      d_params[row][d] = d_u;
      d_params[row][width + d] =
          clamped(log_std) == log_std ? d_u * sample.offset[row][d] - d_log_prob[row] : 0;
    }
  }
}

void gaussian_score(Matrix mean, Floats log_std, Matrix action, MutableFloats log_prob,
                    MutableFloats entropy) {
  const float* precision = scales(log_std, -1);
  float shared_entropy = 0;
  for (const float x : log_std) shared_entropy += x + 0.5f + kHalfLog2Pi;
  std::ranges::fill(entropy, shared_entropy);
  for (Index row = 0; row < mean.rows; ++row) {
    float sum = 0;
    for (Index d = 0; d < mean.columns; ++d) {
      sum += log_density((action[row][d] - mean[row][d]) * precision[d], log_std[d]);
    }
    log_prob[row] = sum;
  }
}

// With z = (a - mean) / std: d log p / d mean = z / std, and d log p / d log std = z^2 - 1.
void gaussian_score_backward(Matrix mean, Floats log_std, Matrix action, Floats d_log_prob,
                             Floats d_entropy, MutableMatrix d_mean, MutableFloats d_log_std) {
  const float* precision = scales(log_std, -1);
  std::vector<double> sums(log_std.size());
  for (Index row = 0; row < mean.rows; ++row) {
    for (Index d = 0; d < mean.columns; ++d) {
      const float z = (action[row][d] - mean[row][d]) * precision[d];
      d_mean[row][d] = d_log_prob[row] * z * precision[d];
      sums[d] += d_log_prob[row] * (z * z - 1) + d_entropy[row];
    }
  }
  std::ranges::transform(sums, d_log_std.begin(), [](double x) { return static_cast<float>(x); });
}

}  // namespace rlkit::nn
