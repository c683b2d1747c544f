#include "replay/tiers.h"

#include <cfloat>
#include <cmath>

namespace rlkit::replay {

template <typename T>
void surprise(const T* plans, std::span<const float> rewards, double alpha,
              std::span<const double> mean, double rate, double* scores, double* moved) {
  constexpr std::size_t kLanes = 8;  // separate sums, which the compiler may then vectorise
  const std::size_t width = mean.size(), whole = width - width % kLanes;
  const double* __restrict centre = mean.data();
  double* __restrict drift = moved;
  std::fill_n(drift, width, 0.0);
  for (std::size_t row = 0; row < rewards.size(); ++row, plans += width) {
    double lanes[kLanes] = {}, sum = 0;
    const auto add = [&](std::size_t j, double& total) {
      const double gap = plans[j] - centre[j];
      total += gap * gap;
      drift[j] += gap;
    };
    for (std::size_t j = 0; j < whole; j += kLanes) {
      for (std::size_t c = 0; c < kLanes; ++c) add(j + c, lanes[c]);
    }
    for (std::size_t j = whole; j < width; ++j) add(j, sum);
    for (double lane : lanes) sum += lane;
    scores[row] = sum + alpha * std::abs(rewards[row]);
  }
  const double step = rate / static_cast<double>(rewards.size());
  for (std::size_t j = 0; j < width; ++j) drift[j] = centre[j] + step * drift[j];
}

template void surprise(const float*, std::span<const float>, double, std::span<const double>,
                       double, double*, double*);
template void surprise(const double*, std::span<const float>, double, std::span<const double>,
                       double, double*, double*);

Moments take_in(Moments moments, std::span<const double> scores, std::int64_t horizon) {
  const std::int64_t count = std::min(moments.count, horizon) + std::ssize(scores);
  const double rows = static_cast<double>(scores.size()), rate = rows / static_cast<double>(count);
  double sum = 0, squares = 0;
  for (double score : scores) sum += score;
  const double mean = moments.mean + rate * (sum / rows - moments.mean);
  for (double score : scores) squares += (score - mean) * (score - mean);
  const double earlier = moments.variance + (moments.mean - mean) * (moments.mean - mean);
  return {count, mean, (1 - rate) * earlier + rate * squares / rows};
}

void to_masses(std::span<const double> scores, Moments moments, double clip, double temperature,
               double* masses) {
  const double deviation =
      std::max({std::sqrt(moments.variance), 1e-6 * std::abs(moments.mean), 1e-30});
  for (double score : scores) {
    require(std::abs(score) <= FLT_MAX, "Scores must be finite as float32.");
    const double z = std::min(std::max((score - moments.mean) / deviation, -clip), clip);
    *masses++ = std::exp(z / temperature);
  }
}

std::int64_t mix_tiers(const SumTree& hot, std::span<const double> fractions, double floor,
                       double share, double beta, ColdDraws& cold, Serial* serials,
                       float* weights) {
  check_fractions(fractions);
  require(share >= 0 && share <= 1, "The share must be from 0 to 1.");
  require(cold.serials.size() == cold.probabilities.size(), "Each cold row needs a probability.");
  const auto is_cold = [share](double fraction) { return fraction < share || share == 1; };
  std::vector<double> within;
  within.reserve(fractions.size());
  for (double fraction : fractions) {
    if (!is_cold(fraction)) within.push_back((fraction - share) / (1 - share));
  }
  std::vector<Serial> rows(within.size());
  std::vector<double> chances(within.size());
  const double scale = share / cold.kept;
  double least = share > 0 ? scale * cold.least : INFINITY;
  if (share < 1) {
    hot.draw(within, floor, rows.data(), chances.data());
    const double even = floor / static_cast<double>(hot.size());
    least = std::min(least, (1 - share) * ((1 - floor) * hot.least() / hot.total() + even));
  }
  for (std::size_t i = 0, next = 0; i < fractions.size(); ++i) {
    double probability;
    if (is_cold(fractions[i])) {
      while (cold.at < cold.serials.size() && cold.serials[cold.at] < cold.oldest) ++cold.at;
      if (cold.at >= cold.serials.size()) return -1;
      serials[i] = cold.serials[cold.at];
      probability = scale * cold.probabilities[cold.at++];
    } else {
      serials[i] = rows[next];
      probability = (1 - share) * chances[next++];
    }
    weights[i] = static_cast<float>(std::pow(least / probability, beta));
  }
  return std::ssize(fractions) - std::ssize(within);
}

}  // namespace rlkit::replay
