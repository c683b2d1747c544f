// Blocks of the cold tier's files, read and inflated. rlkit/xploit/storage/segment.py has the
// format.
#pragma once

#include <deque>
#include <memory>

#include "replay/zstd.h"

namespace rlkit::replay {

// A file, and the index that finds its rows.
struct Segment {
  std::string path;
  std::size_t block_rows;
  std::vector<std::uint16_t> places;
  std::vector<std::uint64_t> offsets;
};

// A row's block, named by its segment's first serial number plus its own number, and its place
// there.
struct Address {
  Serial block;
  std::size_t place;
};

// Consecutive segments of `rows` rows each, from row `start`. A copy keeps them alive.
struct Segments {
  std::int64_t rows;
  Serial start = 0;
  std::deque<std::shared_ptr<const Segment>> held;

  Serial stop() const { return start + rows * std::ssize(held); }
  const Segment& of(Serial serial) const { return *held[(serial - start) / rows]; }
  std::vector<Address> locate(std::span<const Serial> serials) const;
  // The blocks of each row, and of the `before` and `after` rows that are placed next to it.
  std::vector<Serial> around(std::span<const Serial> serials, std::size_t before,
                             std::size_t after) const;
};

class Blocks {
 public:
  explicit Blocks(const Format& format);

  // Replaces what is held with the blocks named, until they pass `budget` bytes. Each is read once,
  // in file order. If it throws, the blocks read so far are held.
  void read(const Segments& segments, std::vector<Serial> names, std::size_t budget);
  void clear(std::size_t room = 0);
  std::size_t bytes() const { return used_; }

  // A row's record, and where each pool's frames start, counted from `base`.
  struct Row {
    const std::byte *record = nullptr, *base = nullptr;
    const std::uint64_t* pools = nullptr;
  };
  Row find(Address address) const;  // with no record if its block is not held
  void expect(Address address) const { prefetch(&table_[slot_of(address.block) * stride()]); }

 private:
  void add(Serial name, Bytes frame, std::size_t rows);
  std::size_t stride() const { return pools_ + 2; }
  std::size_t slot_of(std::uint64_t name) const { return name * 0x9E3779B97F4A7C15 >> 32 & mask_; }
  std::size_t entry_of(Serial name) const;  // where it is in `table_`, or else would go

  Format format_;
  std::size_t pools_ = 0, row_bytes_;  // the most that a row can add to a block
  Inflater inflater_;
  // An open hash table. An entry is a block's name plus 1, or 0 if it is free; then where its
  // records start in `data_`, and where each pool's frames do.
  std::vector<std::uint64_t> table_;
  std::size_t mask_ = 0;
  std::vector<std::byte> data_, frames_;
  std::size_t used_ = 0;  // of `data_`, which only grows, so that its pages are reused
};

}  // namespace rlkit::replay
