// Scoring rows by surprise, and drawing from two tiers. rlkit/kernels/replay/tiers.py is the
// reference.
#pragma once

#include "replay/sum_tree.h"

namespace rlkit::replay {

// Each row's |plan - mean|^2 + alpha |reward|, and `mean` moved by `rate` towards the rows' mean.
template <typename T>
void surprise(const T* plans, std::span<const float> rewards, double alpha,
              std::span<const double> mean, double rate, double* scores, double* moved);

struct Moments {
  std::int64_t count;
  double mean, variance;
};

// `moments` after taking in `scores`. What came before counts as at most `horizon` scores.
Moments take_in(Moments moments, std::span<const double> scores, std::int64_t horizon);
// exp(z / temperature), with z the standardised score, clipped.
void to_masses(std::span<const double> scores, Moments moments, double clip, double temperature,
               double* masses);

// Rows drawn from the cold tier earlier. Those from `at` on are unused.
struct ColdDraws {
  std::span<const Serial> serials;
  std::span<const double> probabilities;
  std::size_t at;
  Serial oldest;  // rows before it have been dropped since
  double least;   // of any row's probability at the time
  double kept;    // the probability that is left to the rows not dropped
};

// A fraction below `share` takes the next cold draw, and any other draws from `hot`. Returns how
// many were cold, or -1 if there are too few.
std::int64_t mix_tiers(const SumTree& hot, std::span<const double> fractions, double floor,
                       double share, double beta, ColdDraws& cold, Serial* serials, float* weights);

}  // namespace rlkit::replay
