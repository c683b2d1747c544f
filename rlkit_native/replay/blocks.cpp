#include "replay/blocks.h"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <system_error>

namespace rlkit::replay {
namespace {

constexpr std::size_t kLongestRead = std::size_t{1} << 18;  // of neighbouring blocks, in bytes

class File {
 public:
  explicit File(const std::string& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail();
  }
  File(const File&) = delete;
  ~File() { close(descriptor_); }

  void read(std::uint64_t offset, std::span<std::byte> out) const {
    while (!out.empty()) {
      const ssize_t got = pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) fail();
      if (got == 0) throw Error(path_ + " is truncated");
      offset += got, out = out.subspan(got);
    }
  }

 private:
  [[noreturn]] void fail() const {
    const std::string fault = std::generic_category().message(errno);
    throw Error(fault + ": " + path_);
  }

  const std::string& path_;
  int descriptor_;
};

}  // namespace

std::vector<Address> Segments::locate(std::span<const Serial> serials) const {
  check_serials(serials, start, stop());
  for (Serial serial : serials) prefetch(&of(serial).places[serial % rows]);
  std::vector<Address> addresses;
  addresses.reserve(serials.size());
  for (Serial serial : serials) {
    const Segment& segment = of(serial);
    const std::size_t place = segment.places[serial % rows], size = segment.block_rows;
    addresses.push_back({serial - serial % rows + static_cast<Serial>(place / size), place % size});
  }
  return addresses;
}

std::vector<Serial> Segments::around(std::span<const Serial> serials, std::size_t before,
                                     std::size_t after) const {
  std::vector<Serial> names;
  for (const auto [block, offset] : locate(serials)) {
    const std::size_t size = of(block).block_rows, place = block % rows * size + offset;
    const std::size_t first = place - std::min(place, before);
    const std::size_t last = place + std::min<std::size_t>(rows - 1 - place, after);
    for (std::size_t number = first / size; number <= last / size; ++number) {
      names.push_back(block - block % rows + static_cast<Serial>(number));
    }
  }
  return names;
}

Blocks::Blocks(const Format& format) : format_(format), row_bytes_(format.record_bytes) {
  for (const Field& field : format.fields) {
    if (field.depth != 0) pools_ = std::max(pools_, field.pool + 1), row_bytes_ += field.bytes;
  }
  clear();
}

void Blocks::clear(std::size_t room) {
  const std::size_t slots = std::bit_ceil(2 * room + 1);
  table_.assign(slots * stride(), 0);
  mask_ = slots - 1, used_ = 0;
}

void Blocks::read(const Segments& segments, std::vector<Serial> names, std::size_t budget) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  clear(names.size());
  for (std::size_t i = 0; i < names.size() && used_ < budget;) {
    const Segment& segment = segments.of(names[i]);
    const Serial base = names[i] - names[i] % segments.rows;
    const auto is_here = [&](std::size_t j) {
      return j < names.size() && names[j] < base + segments.rows;
    };
    const auto offset = [&](Serial name) { return segment.offsets[name - base]; };
    for (std::size_t j = i; is_here(j); ++j) prefetch(&segment.offsets[names[j] - base]);
    const File file(segment.path);
    while (is_here(i) && used_ < budget) {
      const std::uint64_t start = offset(names[i]);
      std::size_t stop = i + 1;
      while (is_here(stop) && names[stop] == names[stop - 1] + 1 &&
             offset(names[stop]) - start < kLongestRead) {
        ++stop;
      }
      const std::size_t size = offset(names[stop - 1] + 1) - start;
      if (frames_.size() < size) frames_.resize(size);
      file.read(start, std::span(frames_).first(size));
      for (; i < stop; ++i) {
        const std::uint64_t from = offset(names[i]), to = offset(names[i] + 1);
        const std::size_t rest = segments.rows - (names[i] - base) * segment.block_rows;
        add(names[i], Bytes(frames_).subspan(from - start, to - from),
            std::min(segment.block_rows, rest));
      }
    }
  }
}

void Blocks::add(Serial name, Bytes frame, std::size_t rows) {
  const std::uint64_t size = Inflater::size_of(frame);
  std::size_t end = used_ + rows * format_.record_bytes;
  require(size >= end - used_ && size <= rows * row_bytes_, "a block is damaged");
  if (data_.size() < used_ + size) data_.resize(used_ + size);
  inflater_.inflate(frame, std::span(data_).subspan(used_, size));

  std::uint64_t *entry = &table_[entry_of(name)], *starts = entry + 1;
  *starts++ = used_;
  for (std::size_t leaf = 0; leaf < format_.split; ++leaf) {
    const Field& obs = format_.fields[leaf];
    if (obs.depth == 0) continue;
    std::size_t count = 0;  // a pool has the frames that its rows name, and no more
    for (std::size_t row = 0; row < rows; ++row) {
      const std::byte* record = &data_[used_ + row * format_.record_bytes];
      for (std::size_t offset : {obs.offset, format_.fields[format_.split + leaf].offset}) {
        for (std::size_t j = 0; j < obs.depth; ++j) {
          count = std::max(count, id_at(record + offset, j) + std::size_t{1});
        }
      }
    }
    require(count <= 2 * rows * obs.depth, "a block is damaged");
    *starts++ = end;
    end += count * (obs.bytes / obs.depth);
  }
  require(end == used_ + size, "a block is damaged");
  *entry = name + 1;
  used_ = end;
}

std::size_t Blocks::entry_of(Serial name) const {
  for (std::size_t slot = slot_of(name);; slot = (slot + 1) & mask_) {
    const std::uint64_t key = table_[slot * stride()];
    if (key == 0 || key == static_cast<std::uint64_t>(name) + 1) return slot * stride();
  }
}

Blocks::Row Blocks::find(Address address) const {
  const std::uint64_t* entry = &table_[entry_of(address.block)];
  if (entry[0] == 0) return {};
  return {&data_[entry[1] + address.place * format_.record_bytes], data_.data(), entry + 2};
}

}  // namespace rlkit::replay
