#include "nn/optim.h"

#include <algorithm>
#include <cmath>

#include "nn/cpu.h"

namespace rlkit::nn {

double adam_step(MutableFloats params, MutableFloats grads, MutableFloats mean,
                 MutableFloats square, std::int64_t step, const AdamOptions& options) {
  const FlushDenormals flush;
  const Simd& ops = simd();
  const double norm = std::sqrt(ops.sum_of_squares(grads.data(), std::ssize(grads)));
  if (!std::isfinite(norm)) return norm;
  const auto correction = [=](double beta) {
    return 1 - std::pow(beta, static_cast<double>(step));
  };
  const AdamStep constants{
      .grad_scale = static_cast<float>(std::min(1.0, options.max_norm / (norm + 1e-6))),
      .mean_rate = static_cast<float>(1 - options.beta1),
      .square_keep = static_cast<float>(options.beta2),
      .square_rate = static_cast<float>(1 - options.beta2),
      .root_scale = static_cast<float>(1 / std::sqrt(correction(options.beta2))),
      .eps = static_cast<float>(options.eps),
      .step_size = static_cast<float>(options.lr / correction(options.beta1))};
  ops.adam(constants, params.data(), grads.data(), mean.data(), square.data(), std::ssize(params));
  return norm;
}

void polyak(MutableFloats target, Floats source, float tau) {
  const FlushDenormals flush;
  simd().blend(target.data(), source.data(), tau, std::ssize(target));
}

}  // namespace rlkit::nn
