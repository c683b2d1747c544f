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
};

class Blocks {
 public:
  explicit Blocks(const Format& format);

  // Replaces what is held with the blocks named, until they pass `budget` bytes. Each is read once,
  // in file order. If it throws, the blocks read so far are held.
  void read(const Segments& segments, std::vector<Serial> names, std::size_t budget);
  void clear();
  std::size_t bytes() const { return used_; }

  // A row's record, and where each pool's frames start, counted from `base`.
  struct Row {
    const std::byte *record = nullptr, *base = nullptr;
    const std::size_t* pools = nullptr;
  };
  Row find(Address address) const;  // with no record if its block is not held

 private:
  void add(Serial name, Bytes frame, std::size_t rows);

  Format format_;
  std::size_t pools_ = 0, row_bytes_;  // the most that a row can add to a block
  Inflater inflater_;
  std::vector<Serial> names_;
  std::vector<std::size_t> starts_;  // for each block: of its records, then of each pool's frames
  std::vector<std::byte> data_, frames_;
  std::size_t used_ = 0;  // of `data_`, which only grows, so that its pages are reused
};

}  // namespace rlkit::replay
