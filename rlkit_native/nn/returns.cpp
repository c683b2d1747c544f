#include "nn/returns.h"

#include <stdexcept>
#include <string>
#include <vector>

namespace rlkit::nn {

void gae(Floats reward, Floats value, Floats next_value, std::span<const std::uint8_t> terminated,
         std::span<const std::int64_t> successor, double gamma, double lambda,
         MutableFloats advantage) {
  const Index size = std::ssize(reward);
  std::vector<double> exact(reward.size());
  for (Index row = size - 1; row >= 0; --row) {
    const std::int64_t later = successor[row];
    if (later != -1 && (later <= row || later >= size)) {
      throw std::invalid_argument("successor[" + std::to_string(row) + "] is " +
                                  std::to_string(later) + ", but must be -1 or a later row below " +
                                  std::to_string(size) + ".");
    }
    exact[row] = reward[row] + (terminated[row] ? 0 : gamma * next_value[row]) - value[row];
    if (later != -1) exact[row] += gamma * lambda * exact[later];
    advantage[row] = static_cast<float>(exact[row]);
  }
}

}  // namespace rlkit::nn
