// The episodes that run through a ring of rows, and the n-step returns along them.
#pragma once

#include <vector>

#include "replay/common.h"
#include "replay/pages.h"

namespace rlkit::replay {

// `next` and `previous` are distances to the neighbouring steps of the episode, or 0 for none.
struct Link {
  std::int32_t next, previous, env;
  float reward;
  std::uint8_t terminated, truncated, first;
};

class Links {
 public:
  explicit Links(std::int64_t capacity);

  std::int64_t capacity() const { return capacity_; }
  Serial added() const { return added_; }
  std::int64_t size() const { return std::min(added_ - start_, capacity_); }
  Serial oldest() const { return added_ - size(); }

  // Whether the row that comes next could continue `last`: it will still be held, and did not end.
  bool is_open(Serial last) const;
  // Appends a row, and points the one that it continues at it.
  void append(const Link& link);

  // Follows each row for up to `n_step` steps. Over the k taken, reward = sum of gamma^i r_i, and
  // discount = gamma^k, or 0 if the last of them terminated.
  void follow(std::span<const Serial> serials, std::int64_t n_step, double gamma, float* reward,
              float* discount, Serial* last) const;

  // For each row in turn: up to `before` earlier steps of its episode, itself, and up to `after`
  // later ones. `earlier` and `later` take the numbers found.
  std::vector<Serial> walk(std::span<const Serial> serials, std::int64_t before, std::int64_t after,
                           std::int64_t* earlier, std::int64_t* later) const;

  void rewards(std::span<const Serial> serials, float* out) const;
  // Copies links out. None of them points to a row that has been overwritten.
  void read(std::span<const Serial> serials, Link* out) const;
  // Drops the rows before `serial`. If that is past the newest, the next row is `serial`.
  void drop_before(Serial serial);

 private:
  Link& at(Serial serial) const { return links_[serial % capacity_]; }

  std::int64_t capacity_;
  Serial start_ = 0, added_ = 0;
  Pages<Link> links_;
};

}  // namespace rlkit::replay
