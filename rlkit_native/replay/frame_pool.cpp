#include "replay/frame_pool.h"

#include <bit>
#include <cstring>

namespace rlkit::replay {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{32} << 20;  // at most, unless one frame is more

}  // namespace

FramePool::FramePool(std::size_t frame_bytes)
    : frame_bytes_(frame_bytes),
      shift_(static_cast<int>(std::bit_width((kChunkBytes / frame_bytes) | 1)) - 1) {}

std::byte* FramePool::address(FrameId id) const {
  return chunks_[id >> shift_].data() + (id & ((FrameId{1} << shift_) - 1)) * frame_bytes_;
}

bool FramePool::holds(FrameId id, const std::byte* frame) const {
  return std::memcmp(address(id), frame, frame_bytes_) == 0;
}

void FramePool::reserve(std::size_t count) {
  const std::size_t wanted = counts_.size() + count;
  require(wanted <= UINT32_MAX, "The replay holds 2^32 frames. Use a smaller capacity.");
  while ((chunks_.size() << shift_) < wanted) {
    chunks_.emplace_back(frame_bytes_ << shift_, PageSize::kSmall);
  }
  if (counts_.capacity() < wanted) {
    free_.reserve(2 * wanted);
    counts_.reserve(2 * wanted);
  }
}

FrameId FramePool::insert(const std::byte* frame) {
  auto id = static_cast<FrameId>(counts_.size());
  if (free_.empty()) {
    counts_.push_back(0);
  } else {
    id = free_.back();
    free_.pop_back();
  }
  std::memcpy(address(id), frame, frame_bytes_);
  return id;
}

void FramePool::release(FrameId id) {
  if (--counts_[id] == 0) free_.push_back(id);
}

}  // namespace rlkit::replay
