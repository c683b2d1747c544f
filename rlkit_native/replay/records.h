// The columns of a ring's rows: one packed record each, with large observations in frame pools.
#pragma once

#include <vector>

#include "replay/frame_pool.h"

namespace rlkit::replay {

// One array of a row. It lies in the record if `depth` is 0, or else in a pool as that many frames.
struct Column {
  std::size_t bytes, depth;
};

// A row's columns are the observation, `before`, the next observation, then `after`.
struct Layout {
  std::vector<Column> obs, before, after;

  std::vector<Column> columns() const;
  std::size_t split() const { return obs.size() + before.size(); }
};

using Bytes = std::span<const std::byte>;
using Sources = std::span<const std::byte* const>;  // an array of rows for each column
using Targets = std::span<std::byte* const>;

// Rows that stand alone: their records, and each pool's frames in order of first use.
struct Packed {
  std::vector<std::byte> records;
  std::vector<std::vector<std::byte>> pools;
};

class Records {
 public:
  Records(const Layout& layout, std::int64_t capacity);

  Serial oldest() const { return std::max<Serial>(added_ - capacity_, 0); }
  std::size_t record_bytes() const { return record_bytes_; }
  std::vector<std::size_t> frame_bytes() const;

  // Appends row `row` of `columns`, sharing frames with its env's previous row `last` (or -1).
  // If it throws, nothing has changed.
  void append(Sources columns, std::size_t row, Serial last);

  // Reads the columns before the split from `first`, and the rest from `last`. A row that has been
  // overwritten gives zeros.
  void gather(std::span<const Serial> first, std::span<const Serial> last, Targets columns) const;

  Packed pack(std::span<const Serial> serials) const;
  void restore(Serial added, Bytes records, std::span<const Bytes> pools);

 private:
  struct Field {
    std::size_t bytes, depth, offset, pool;
  };
  struct Stacks {  // an observation leaf that has a pool, and where its ids are in a record
    std::size_t leaf, depth, obs, next_obs;
    FramePool pool;
  };

  std::vector<Field> place(const Layout& layout);
  std::byte* at(Serial serial) const { return data_.data() + serial % capacity_ * record_bytes_; }
  void locate(std::span<const Serial> serials, std::vector<const std::byte*>& records) const;
  void read(const Field& field, std::span<const std::byte* const> records, std::byte* out) const;

  std::int64_t capacity_;
  Serial added_ = 0;
  std::size_t split_, record_bytes_ = 0;
  std::vector<Field> fields_;
  std::vector<Stacks> stacks_;
  Pages<std::byte> data_;
};

}  // namespace rlkit::replay
