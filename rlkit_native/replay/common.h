// What every part of replay uses.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

namespace rlkit::replay {

// A row's name. Rows are numbered as they arrive, and no number is used twice.
using Serial = std::int64_t;

inline constexpr std::int64_t kMaxCapacity = INT32_MAX;  // links are 32-bit distances
inline constexpr Serial kMaxSerial = Serial{1} << 62;

// Reaches Python as rlkit's StorageError.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* fault) {
  if (!condition) throw Error(fault);
}

inline std::int64_t checked_capacity(std::int64_t capacity) {
  require(capacity >= 1 && capacity <= kMaxCapacity, "A capacity must be from 1 to 2^31 - 1.");
  return capacity;
}

inline void check_serials(std::span<const Serial> serials, Serial start, Serial stop) {
  for (Serial serial : serials) {
    if (serial < start || serial >= stop) {
      throw Error("There is no row " + std::to_string(serial) + ": rows are in [" +
                  std::to_string(start) + ", " + std::to_string(stop) + ").");
    }
  }
}

inline void check_fractions(std::span<const double> fractions) {
  for (double value : fractions)
    require(value >= 0 && value <= 1, "Fractions must be from 0 to 1.");
}

// The one of `count` equal parts of [0, 1] that holds `fraction`.
inline std::int64_t part_at(double fraction, std::int64_t count) {
  return std::min(static_cast<std::int64_t>(fraction * static_cast<double>(count)), count - 1);
}

inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address);
#endif
}

}  // namespace rlkit::replay
