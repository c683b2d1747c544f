#include "echo/surprise.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

namespace rlkit::echo {

void moving_average(Reals plans, double decay, MutableReals mean) {
  for (std::size_t start = 0; start < plans.size(); start += mean.size()) {
    for (std::size_t i = 0; i < mean.size(); ++i) {
      mean[i] = decay * mean[i] + (1 - decay) * plans[start + i];
    }
  }
}

void surprise(Reals plans, Reals mean, Reals reward, double alpha, MutableReals score) {
  for (std::size_t row = 0; row < score.size(); ++row) {
    const Reals plan = plans.subspan(row * mean.size(), mean.size());
    double squares = 0;
    for (std::size_t i = 0; i < mean.size(); ++i) {
      squares += (plan[i] - mean[i]) * (plan[i] - mean[i]);
    }
    score[row] = squares + alpha * std::abs(reward[row]);
  }
}

void softmax_sample(Reals score, Reals fraction, double temperature, double beta,
                    MutableIntegers index, MutableReals weight) {
  const double best = *std::ranges::max_element(score);
  const auto mass = [&](std::size_t i) { return std::exp((score[i] - best) / temperature); };
  std::vector<double> running(score.size());
  double total = 0;
  for (std::size_t i = 0; i < score.size(); ++i) running[i] = total += mass(i);

  const auto size = static_cast<double>(score.size());
  for (std::size_t draw = 0; draw < fraction.size(); ++draw) {
    const double target = fraction[draw] * total;
    if (!(target >= 0 && target < total)) {
      throw std::invalid_argument("Scores must be finite, and fractions at least 0 and below 1.");
    }
    const auto chosen = std::ranges::upper_bound(running, target) - running.begin();
    index[draw] = chosen;
    weight[draw] = std::pow(size * mass(static_cast<std::size_t>(chosen)) / total, -beta);
  }
}

}  // namespace rlkit::echo
