// The columns of a ring's rows: one packed record each, with large observations in frame pools.
#pragma once

#include <cstring>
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

// Where a column lies in a record: its values, or the ids of its frames in pool number `pool`.
struct Field {
  std::size_t bytes, depth, offset, pool;
};

// A record's fields, with no padding between them.
struct Format {
  explicit Format(const Layout& layout);

  std::vector<Field> fields;
  std::size_t split, record_bytes = 0;
};

// Records have no padding, so ids may be unaligned.
inline FrameId id_at(const std::byte* ids, std::size_t j) {
  FrameId id;
  std::memcpy(&id, ids + j * sizeof id, sizeof id);
  return id;
}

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

  Serial oldest() const { return std::max(added_ - capacity_, start_); }
  std::size_t record_bytes() const { return format_.record_bytes; }
  std::vector<std::size_t> frame_bytes() const;

  // Appends row `row` of `columns`, sharing frames with its env's previous row `last` (or -1).
  // If it throws, nothing has changed.
  void append(Sources columns, std::size_t row, Serial last);

  // Reads the columns before the split from `first`, and the rest from `last`. A row that has been
  // overwritten gives zeros. `columns` may be only the leading ones.
  void gather(std::span<const Serial> first, std::span<const Serial> last, Targets columns) const;

  Packed pack(std::span<const Serial> serials) const;
  // Frees the rows before `serial`. If that is past the newest, the next row is `serial`.
  void drop_before(Serial serial);

 private:
  struct Stacks {  // an observation leaf that has a pool, and where its ids are in a record
    std::size_t leaf, depth, obs, next_obs;
    FramePool pool;
  };

  void release_frames(const std::byte* record);
  std::byte* at(Serial serial) const { return data_.data() + serial % capacity_ * record_bytes(); }
  void locate(std::span<const Serial> serials, std::vector<const std::byte*>& records) const;
  void read(const Field& field, std::span<const std::byte* const> records, std::byte* out) const;

  std::int64_t capacity_;
  Serial start_ = 0, added_ = 0;
  Format format_;
  std::vector<Stacks> stacks_;
  Pages<std::byte> data_;
};

}  // namespace rlkit::replay
