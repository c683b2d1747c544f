#include "replay/records.h"

#include <cstring>
#include <initializer_list>
#include <unordered_map>

namespace rlkit::replay {
namespace {

constexpr std::size_t kCacheLine = 64;

void set_id(std::byte* ids, std::size_t j, FrameId id) {
  std::memcpy(ids + j * sizeof id, &id, sizeof id);
}

// Most columns are a few numbers, for which a call to memcpy costs more than the copy.
void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  switch (bytes) {
    case 4:
      std::memcpy(to, from, 4);
      break;
    case 8:
      std::memcpy(to, from, 8);
      break;
    case 16:
      std::memcpy(to, from, 16);
      break;
    default:
      std::memcpy(to, from, bytes);
  }
}

// Writes the ids of `depth` frames. Frame j takes the id of `known[j + shift]` or of frame j - 1 if
// its bytes are the same, and a new one otherwise. `known` may be null.
void share(FramePool& pool, const std::byte* frames, std::size_t depth, const std::byte* known,
           std::initializer_list<std::size_t> shifts, std::byte* ids) {
  const auto find = [&](std::size_t j, const std::byte* frame) {
    for (std::size_t shift : shifts) {
      if (known == nullptr || j + shift >= depth) continue;
      if (const FrameId id = id_at(known, j + shift); pool.holds(id, frame)) return id;
    }
    if (j > 0 && pool.holds(id_at(ids, j - 1), frame)) return id_at(ids, j - 1);
    return pool.insert(frame);
  };
  for (std::size_t j = 0; j < depth; ++j) {
    const FrameId id = find(j, frames + j * pool.frame_bytes());
    pool.retain(id);
    set_id(ids, j, id);
  }
}

}  // namespace

std::vector<Column> Layout::columns() const {
  std::vector<Column> all;
  for (const auto* group : {&obs, &before, &obs, &after}) {
    all.insert(all.end(), group->begin(), group->end());
  }
  return all;
}

Format::Format(const Layout& layout) : split(layout.split()) {
  require(!layout.obs.empty(), "A row needs an observation.");
  for (const auto* group : {&layout.before, &layout.after}) {
    for (const Column& column : *group) require(column.depth == 0, "Only observations are pooled.");
  }
  for (const auto [bytes, depth] : layout.columns()) {
    require(bytes > 0 && (depth == 0 || bytes % depth == 0), "A column must be whole frames.");
    fields.push_back({bytes, depth, record_bytes, 0});
    record_bytes += depth == 0 ? bytes : depth * sizeof(FrameId);
    require(record_bytes <= INT32_MAX, "A row's record must be under 2 GB.");
  }
  for (std::size_t leaf = 0, pools = 0; leaf < layout.obs.size(); ++leaf) {
    if (fields[leaf].depth != 0) fields[leaf].pool = fields[split + leaf].pool = pools++;
  }
}

Records::Records(const Layout& layout, std::int64_t capacity)
    : capacity_(checked_capacity(capacity)), format_(layout), data_(capacity * record_bytes()) {
  for (std::size_t leaf = 0; leaf < layout.obs.size(); ++leaf) {
    const Field &obs = format_.fields[leaf], &next_obs = format_.fields[format_.split + leaf];
    if (obs.depth == 0) continue;
    stacks_.push_back(
        {leaf, obs.depth, obs.offset, next_obs.offset, FramePool(obs.bytes / obs.depth)});
  }
}

std::vector<std::size_t> Records::frame_bytes() const {
  std::vector<std::size_t> sizes;
  for (const Stacks& stacks : stacks_) sizes.push_back(stacks.pool.frame_bytes());
  return sizes;
}

void Records::append(Sources columns, std::size_t row, Serial last) {
  for (Stacks& stacks : stacks_) stacks.pool.reserve(2 * stacks.depth);
  std::byte* record = at(added_);
  const bool has_last = last >= start_ && added_ - last < capacity_;
  if (added_ - start_ >= capacity_) release_frames(record);
  for (auto& [leaf, depth, obs, next_obs, pool] : stacks_) {
    const std::size_t start = row * format_.fields[leaf].bytes;
    const std::byte* seen = has_last ? at(last) + next_obs : nullptr;
    share(pool, columns[leaf] + start, depth, seen, {0}, record + obs);
    share(pool, columns[format_.split + leaf] + start, depth, record + obs, {1, 0},
          record + next_obs);
  }
  for (std::size_t c = 0; c < format_.fields.size(); ++c) {
    const Field& field = format_.fields[c];
    if (field.depth == 0) copy(record + field.offset, columns[c] + row * field.bytes, field.bytes);
  }
  ++added_;
}

void Records::gather(std::span<const Serial> first, std::span<const Serial> last,
                     Targets columns) const {
  std::vector<const std::byte*> records;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    if (c == 0) locate(first, records);
    if (c == format_.split && !std::ranges::equal(first, last)) locate(last, records);
    read(format_.fields[c], records, columns[c]);
  }
}

// Finds each row's record, or null, and asks for all of them at once so that the misses overlap.
void Records::locate(std::span<const Serial> serials,
                     std::vector<const std::byte*>& records) const {
  const std::size_t ahead = std::min(record_bytes(), 8 * kCacheLine);
  records.assign(serials.size(), nullptr);
  for (std::size_t i = 0; i < serials.size(); ++i) {
    if (serials[i] < oldest()) continue;
    const std::byte* record = records[i] = at(serials[i]);
    for (std::size_t offset = 0; offset < ahead; offset += kCacheLine) prefetch(record + offset);
    prefetch(record + ahead - 1);
  }
}

void Records::read(const Field& field, std::span<const std::byte* const> records,
                   std::byte* out) const {
  for (const std::byte* record : records) {
    if (record == nullptr) {
      std::memset(out, 0, field.bytes);
    } else if (field.depth == 0) {
      copy(out, record + field.offset, field.bytes);
    } else {
      const FramePool& pool = stacks_[field.pool].pool;
      const std::size_t size = pool.frame_bytes();
      for (std::size_t j = 0; j < field.depth; ++j) {
        std::memcpy(out + j * size, pool.at(id_at(record + field.offset, j)), size);
      }
    }
    out += field.bytes;
  }
}

Packed Records::pack(std::span<const Serial> serials) const {
  check_serials(serials, oldest(), added_);
  Packed packed;
  packed.records.reserve(serials.size() * record_bytes());
  for (Serial serial : serials) {
    packed.records.insert(packed.records.end(), at(serial), at(serial) + record_bytes());
  }
  for (const auto& [leaf, depth, obs, next_obs, pool] : stacks_) {
    std::unordered_map<FrameId, FrameId> renamed;
    std::vector<FrameId> used;
    for (std::size_t row = 0; row < serials.size(); ++row) {
      for (std::size_t offset : {obs, next_obs}) {
        std::byte* ids = packed.records.data() + row * record_bytes() + offset;
        for (std::size_t j = 0; j < depth; ++j) {
          const auto [entry, is_new] = renamed.try_emplace(id_at(ids, j), used.size());
          if (is_new) used.push_back(entry->first);
          set_id(ids, j, entry->second);
        }
      }
    }
    std::vector<std::byte>& frames = packed.pools.emplace_back();
    frames.reserve(used.size() * pool.frame_bytes());
    for (FrameId id : used)
      frames.insert(frames.end(), pool.at(id), pool.at(id) + pool.frame_bytes());
  }
  return packed;
}

void Records::drop_before(Serial serial) {
  for (Serial row = oldest(), stop = std::min(serial, added_); row < stop;) {
    const Serial first = row, end = std::min(stop, row - row % capacity_ + capacity_);
    for (; row < end; ++row) release_frames(at(row));
    discard_pages(at(first), (end - first) * record_bytes());
  }
  start_ = std::max(start_, serial);
  added_ = std::max(added_, serial);
}

void Records::release_frames(const std::byte* record) {
  for (auto& [leaf, depth, obs, next_obs, pool] : stacks_) {
    for (std::size_t j = 0; j < depth; ++j) {
      pool.release(id_at(record + obs, j));
      pool.release(id_at(record + next_obs, j));
    }
  }
}

}  // namespace rlkit::replay
