// Draws rows in proportion to their masses. rlkit/kernels/replay/sum_tree.py is its reference.
#pragma once

#include <vector>

#include "replay/common.h"
#include "replay/pages.h"

namespace rlkit::replay {

// The masses of the newest `capacity` rows, numbered from `start`. A node is always summed afresh
// from its children, so no error builds up. A call that throws has changed nothing.
class SumTree {
 public:
  SumTree(std::int64_t capacity, Serial start);

  Serial added() const { return added_; }
  std::int64_t size() const { return std::min(added_ - start_, capacity_); }
  Serial oldest() const { return added_ - size(); }
  double total() const { return levels_.back().sums[0]; }
  double least() const { return levels_.back().least[0]; }  // of the masses above 0, or else 0
  double squares() const;                                   // O(N)

  void append(std::int64_t count, double mass);
  void extend(std::span<const double> masses);
  // Skips rows that have been overwritten, and with `skip_newer` those not yet added. Of a row's
  // several masses, the last holds. Returns how many were not skipped.
  std::size_t update(std::span<const Serial> serials, std::span<const double> masses,
                     bool skip_newer);
  void drop_before(Serial serial);
  std::vector<double> masses(Serial start, Serial stop) const;

  // Turns uniform `fractions` into rows, with p = (1 - floor) mass / total + floor / N.
  void draw(std::span<const double> fractions, double floor, Serial* serials,
            double* probabilities) const;

 private:
  struct Level {
    std::int64_t width;
    Pages<double> sums, least;  // the leaves use only `sums`
  };

  double& leaf(Serial serial) const { return levels_[0].sums[serial % capacity_]; }
  void refresh(std::size_t level, std::int64_t node);
  void refresh_rows(Serial start, Serial stop);
  void refresh_slots(std::int64_t first, std::int64_t last);
  void find(std::span<double> targets, std::int64_t* slots) const;

  std::int64_t capacity_;
  Serial start_, added_;
  std::vector<Level> levels_;  // from the leaves to the root
};

}  // namespace rlkit::replay
