// Frames of one size, each kept for as long as some row refers to it.
#pragma once

#include <vector>

#include "replay/common.h"
#include "replay/pages.h"

namespace rlkit::replay {

using FrameId = std::uint32_t;

class FramePool {
 public:
  explicit FramePool(std::size_t frame_bytes);

  std::size_t frame_bytes() const { return frame_bytes_; }
  const std::byte* at(FrameId id) const { return address(id); }
  bool holds(FrameId id, const std::byte* frame) const;

  // Makes room, so that the next `count` inserts cannot fail.
  void reserve(std::size_t count);
  // Copies a frame in, with no references yet. A new pool gives the ids 0, 1, 2 and so on.
  FrameId insert(const std::byte* frame);
  void retain(FrameId id) { ++counts_[id]; }
  void release(FrameId id);

 private:
  std::byte* address(FrameId id) const;

  std::size_t frame_bytes_;
  int shift_;  // a chunk has 2^shift frames
  std::vector<Pages<std::byte>> chunks_;
  std::vector<std::uint32_t> counts_;
  std::vector<FrameId> free_;
};

}  // namespace rlkit::replay
