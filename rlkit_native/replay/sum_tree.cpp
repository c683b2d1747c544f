#include "replay/sum_tree.h"

#include <bit>

namespace rlkit::replay {
namespace {

constexpr int kFanOut = 8;          // the children of a node fill one cache line
constexpr double kMaxMass = 1e140;  // so that no sum of masses, or of their squares, overflows

void check_masses(std::span<const double> masses) {
  for (double mass : masses)
    require(mass >= 0 && mass <= kMaxMass, "Masses must be from 0 to 1e+140.");
}

// The least of the children above 0, or else 0. Such doubles are ordered as their bits are, and
// taking 1 from the bits sends 0 to the far end, so this needs no branch.
double least_positive(const double* children) {
  std::uint64_t least = UINT64_MAX;
  for (int c = 0; c < kFanOut; ++c) {
    least = std::min(least, std::bit_cast<std::uint64_t>(children[c]) - 1);
  }
  return std::bit_cast<double>(least + 1);
}

// The child in which the running sum passes `target`, which becomes the part left over. That child
// never has a mass of 0.
int descend(const double* children, double& target) {
  double starts[kFanOut + 1] = {0};
  int child = 0;
  for (int c = 0; c < kFanOut; ++c) {
    starts[c + 1] = starts[c] + children[c];
    child += starts[c + 1] <= target;
  }
  if (child == kFanOut) {  // at the total, or beyond it by rounding
    do --child;
    while (child > 0 && children[child] == 0);
  }
  target -= starts[child];
  return child;
}

}  // namespace

SumTree::SumTree(std::int64_t capacity, Serial start)
    : capacity_(checked_capacity(capacity)), start_(start), added_(start) {
  require(start >= 0 && start < kMaxSerial, "The first serial number is out of range.");
  for (std::int64_t width = capacity; levels_.size() < 2 || levels_.back().width > 1;) {
    const std::int64_t parents = (width + kFanOut - 1) / kFanOut, padded = parents * kFanOut;
    levels_.push_back({width, Pages<double>(padded), Pages<double>(levels_.empty() ? 1 : padded)});
    width = parents;
  }
}

double SumTree::squares() const {
  double lanes[kFanOut] = {}, sum = 0;
  const double* masses = levels_[0].sums.data();
  for (std::int64_t slot = 0; slot < std::min(added_, capacity_); slot += kFanOut) {
    for (int c = 0; c < kFanOut; ++c) lanes[c] += masses[slot + c] * masses[slot + c];
  }
  for (double lane : lanes) sum += lane;
  return sum;
}

void SumTree::append(std::int64_t count, double mass) {
  require(count >= 0 && count < kMaxSerial - added_, "Cannot add that number of rows.");
  check_masses({&mass, 1});
  added_ += count;
  for (Serial serial = added_ - std::min(count, capacity_); serial < added_; ++serial) {
    leaf(serial) = mass;
  }
  refresh_rows(added_ - count, added_);
}

void SumTree::extend(std::span<const double> masses) {
  check_masses(masses);
  for (double mass : masses) leaf(added_++) = mass;
  refresh_rows(added_ - std::ssize(masses), added_);
}

std::size_t SumTree::update(std::span<const Serial> serials, std::span<const double> masses,
                            bool skip_newer) {
  check_serials(serials, 0, skip_newer ? kMaxSerial : added_);
  check_masses(masses);
  if (serials.size() != masses.size()) {
    throw Error(std::to_string(serials.size()) + " rows need as many masses, but got " +
                std::to_string(masses.size()) + ".");
  }
  std::vector<std::int64_t> nodes;
  nodes.reserve(serials.size());
  for (std::size_t i = 0; i < serials.size(); ++i) {
    if (serials[i] < oldest() || serials[i] >= added_) continue;
    const std::int64_t slot = nodes.emplace_back(serials[i] % capacity_);
    levels_[0].sums[slot] = masses[i];
    prefetch(&levels_[1].least[slot / kFanOut]);  // of all that changes, a draw has not read these
    if (levels_.size() > 2) prefetch(&levels_[2].least[slot / (kFanOut * kFanOut)]);
  }
  std::int64_t used = std::min(added_, capacity_);
  for (std::size_t level = 1; level < levels_.size(); ++level) {
    used = (used + kFanOut - 1) / kFanOut;
    if (used <= std::ssize(nodes)) {  // near the root, most paths have merged
      for (std::int64_t node = 0; node < used; ++node) refresh(level, node);
    } else {
      for (std::int64_t& node : nodes) refresh(level, node /= kFanOut);
    }
  }
  return nodes.size();
}

void SumTree::drop_before(Serial serial) {
  require(serial <= added_, "Those rows are not all held.");
  const Serial first = oldest();
  if (serial <= first) return;
  for (Serial row = first; row < serial; ++row) leaf(row) = 0;
  start_ = serial;
  refresh_rows(first, serial);
}

std::vector<double> SumTree::masses(Serial start, Serial stop) const {
  require(oldest() <= start && start <= stop && stop <= added_, "Those rows are not all held.");
  std::vector<double> masses(stop - start);
  for (double& mass : masses) mass = leaf(start++);
  return masses;
}

void SumTree::draw(std::span<const double> fractions, double floor, Serial* serials,
                   double* probabilities) const {
  check_fractions(fractions);
  require(floor >= 0 && floor <= 1, "The floor must be from 0 to 1.");
  require(total() > 0, "There are no rows to draw from.");
  const auto is_even = [floor](double fraction) { return fraction < floor || floor == 1; };
  std::size_t peaked = 0;  // only these go down the tree, packed at the front of the results
  for (double fraction : fractions) {
    probabilities[peaked] = floor == 1 ? 0 : (fraction - floor) / (1 - floor) * total();
    peaked += !is_even(fraction);
  }
  find({probabilities, peaked}, serials);

  const std::int64_t oldest_slot = oldest() % capacity_;
  for (std::size_t i = fractions.size(); i-- > 0;) {
    std::int64_t age;
    if (is_even(fractions[i])) {
      age = part_at(fractions[i] / floor, size());
    } else {
      const std::int64_t slot = serials[--peaked];
      age = slot - oldest_slot + (slot < oldest_slot ? capacity_ : 0);
    }
    prefetch(&leaf(serials[i] = oldest() + age));
  }
  const double even_share = floor / static_cast<double>(size());
  for (std::size_t i = 0; i < fractions.size(); ++i) {
    probabilities[i] = (1 - floor) * leaf(serials[i]) / total() + even_share;
  }
}

// Takes all the targets down one level at a time, so that their cache misses overlap.
void SumTree::find(std::span<double> targets, std::int64_t* slots) const {
  std::fill_n(slots, targets.size(), 0);
  for (std::size_t level = levels_.size() - 1; level-- > 0;) {
    const double* sums = levels_[level].sums.data();
    const double* below = level > 0 ? levels_[level - 1].sums.data() : nullptr;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      slots[i] = slots[i] * kFanOut + descend(sums + slots[i] * kFanOut, targets[i]);
      if (below != nullptr) prefetch(below + slots[i] * kFanOut);
    }
  }
}

inline void SumTree::refresh(std::size_t level, std::int64_t node) {
  const Level& below = levels_[level - 1];
  const double* children = &below.sums[node * kFanOut];
  double sum = children[0];
  for (int c = 1; c < kFanOut; ++c) sum += children[c];
  levels_[level].sums[node] = sum;
  levels_[level].least[node] = least_positive(level == 1 ? children : &below.least[node * kFanOut]);
}

void SumTree::refresh_rows(Serial start, Serial stop) {
  if (start == stop) return;
  const std::int64_t first = std::max(start, stop - capacity_) % capacity_;
  const std::int64_t last = (stop - 1) % capacity_;
  if (first > last) refresh_slots(first, capacity_ - 1);
  refresh_slots(first > last ? 0 : first, last);
}

void SumTree::refresh_slots(std::int64_t first, std::int64_t last) {
  for (std::size_t level = 1; level < levels_.size(); ++level) {
    first /= kFanOut, last /= kFanOut;
    for (std::int64_t node = first; node <= last; ++node) refresh(level, node);
  }
}

}  // namespace rlkit::replay
