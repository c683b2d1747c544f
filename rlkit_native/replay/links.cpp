#include "replay/links.h"

namespace rlkit::replay {

Links::Links(std::int64_t capacity) : capacity_(checked_capacity(capacity)), links_(capacity) {}

bool Links::is_open(Serial last) const {
  return last >= start_ && added_ - last < capacity_ && !at(last).terminated && !at(last).truncated;
}

void Links::append(const Link& link) {
  if (link.previous != 0) at(added_ - link.previous).next = link.previous;
  at(added_++) = link;
}

void Links::follow(std::span<const Serial> serials, std::int64_t n_step, double gamma,
                   float* reward, float* discount, Serial* last) const {
  for (Serial serial : serials) prefetch(&at(serial));
  for (std::size_t i = 0; i < serials.size(); ++i) {
    Serial serial = serials[i];
    const Link* link = &at(serial);
    double sum = link->reward, factor = gamma;
    for (std::int64_t step = 1; step < n_step && link->next != 0; ++step) {
      serial += link->next;
      link = &at(serial);
      sum += factor * link->reward;
      factor *= gamma;
    }
    reward[i] = static_cast<float>(sum);
    discount[i] = link->terminated ? 0.0f : static_cast<float>(factor);
    last[i] = serial;
  }
}

std::vector<Serial> Links::walk(std::span<const Serial> serials, std::int64_t before,
                                std::int64_t after, std::int64_t* earlier,
                                std::int64_t* later) const {
  check_serials(serials, oldest(), added_);
  require(before >= 0 && after >= 0, "A run cannot have a negative number of steps.");
  // All rows take one step at a time, so that their cache misses overlap.
  std::vector<Serial> starts(serials.begin(), serials.end());
  std::fill_n(earlier, starts.size(), 0);
  const Serial first_held = oldest();
  bool moved = true;
  for (std::int64_t step = 0; step < before && moved; ++step) {
    moved = false;
    for (std::size_t i = 0; i < starts.size(); ++i) {
      const std::int32_t gap = at(starts[i]).previous;
      if (gap == 0 || starts[i] - gap < first_held) continue;
      starts[i] -= gap, ++earlier[i], moved = true;
    }
  }
  std::vector<Serial> rows;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    Serial serial = rows.emplace_back(starts[i]);
    for (later[i] = -earlier[i]; later[i] < after && at(serial).next != 0; ++later[i]) {
      rows.push_back(serial += at(serial).next);
    }
  }
  return rows;
}

void Links::rewards(std::span<const Serial> serials, float* out) const {
  check_serials(serials, oldest(), added_);
  for (Serial serial : serials) *out++ = at(serial).reward;
}

void Links::read(std::span<const Serial> serials, Link* out) const {
  check_serials(serials, oldest(), added_);
  for (Serial serial : serials) {
    *out = at(serial);
    if (serial - out->previous < oldest()) out->previous = 0;
    ++out;
  }
}

void Links::drop_before(Serial serial) {
  start_ = std::max(start_, serial);
  added_ = std::max(added_, serial);
}

}  // namespace rlkit::replay
