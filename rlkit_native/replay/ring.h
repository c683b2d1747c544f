// A ring of transitions from many envs. rlkit/kernels/replay/ring.py is its reference.
#pragma once

#include "replay/links.h"
#include "replay/records.h"

namespace rlkit::replay {

inline constexpr std::int64_t kMaxEnvs = 1 << 20;

struct Rows {
  std::size_t count;
  Sources columns;
  const float* reward;
  const std::uint8_t *terminated, *truncated, *first;
  const std::int64_t* env;
};

// For each env, its last row (or -1) and the bytes of that row's next observation.
struct Tails {
  std::vector<Serial> serials;
  std::vector<std::byte> obs;
};

// Links for the newest `capacity` rows, and records for the newest `resident` of them.
class Ring {
 public:
  Ring(const Layout& layout, std::int64_t capacity, std::int64_t resident);

  const Links& links() const { return links_; }
  const Records& records() const { return records_; }
  const Tails& tails() const { return tails_; }
  std::size_t obs_bytes() const { return obs_bytes_; }

  // Appends rows, linking each to its env's previous one if it really continues it.
  void add(const Rows& rows);
  // The rows that lie at `fractions` of the way from the oldest to the newest.
  void draw(std::span<const double> fractions, Serial* serials) const;
  // The n-step transitions that start at `serials`.
  void gather(std::span<const Serial> serials, std::int64_t n_step, double gamma, Targets columns,
              float* reward, float* discount, Serial* last) const;
  // Drops the rows before `oldest`, and the records of those before `resident`.
  void trim(Serial oldest, Serial resident);
  // Appends saved rows with the links that they had. Without columns, none so far stays resident.
  void restore(std::span<const Link> links, Sources columns);
  void restore_tails(Tails tails);

 private:
  void make_tails(std::span<const std::int64_t> envs);
  bool follows_tail(const Rows& rows, std::size_t row) const;
  void set_tail(const Rows& rows, std::size_t row);

  Layout layout_;
  std::size_t obs_bytes_ = 0;
  Links links_;
  Records records_;
  Tails tails_;
};

}  // namespace rlkit::replay
