#include "replay/cold_files.h"

#include <unistd.h>

#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace rlkit::replay {
namespace {

constexpr std::size_t kAheadBytes = std::size_t{32} << 20;  // rows beyond it are read when needed

}  // namespace

// Work that is done once, by whoever comes first: its thread, or the caller who needs the result.
// So on a busy machine nobody waits for a thread that has yet to be given a core.
struct ColdFiles::Job {
  void run(bool wanted) {
    const std::lock_guard lock(mutex);
    if (const auto taken = std::exchange(work, nullptr); taken && wanted) taken();
  }

  std::function<void()> work;
  std::mutex mutex;
  const pid_t owner = getpid();
};

ColdFiles::ColdFiles(const Layout& layout, std::int64_t segment_rows)
    : format_(layout),
      segments_{checked_capacity(segment_rows), 0, {}},
      ready_(std::make_unique<Blocks>(format_)),
      coming_(std::make_unique<Blocks>(format_)),
      missed_(format_) {}

ColdFiles::~ColdFiles() { finish(false); }

void ColdFiles::add(Serial start, Segment segment) {
  const std::size_t rows = segments_.rows, size = segment.block_rows;
  const bool follows = segments_.held.empty()
                           ? start >= 0 && start < kMaxSerial && start % rows == 0
                           : start == segments_.stop();
  require(follows && size > 0 && size <= UINT32_MAX && segment.places.size() == rows &&
              std::ranges::max(segment.places) < rows &&
              segment.offsets.size() == (rows + size - 1) / size + 1 &&
              std::ranges::is_sorted(segment.offsets),
          "A segment does not fit the cold tier.");
  if (segments_.held.empty()) segments_.start = start;
  segments_.held.push_back(std::make_shared<const Segment>(std::move(segment)));
}

void ColdFiles::drop_before(Serial serial) {
  while (!segments_.held.empty() && segments_.start + segments_.rows <= serial) {
    segments_.held.pop_front();
    segments_.start += segments_.rows;
  }
}

void ColdFiles::finish(bool wanted) {
  if (!job_) return;
  if (job_->owner == getpid()) return std::exchange(job_, nullptr)->run(wanted);
  // In a forked child, the job may be locked and half done for good. It cannot even be freed.
  static_cast<void>(new std::shared_ptr<Job>(std::move(job_)));
  static_cast<void>(coming_.release());
}

void ColdFiles::read_ahead(std::vector<Serial> serials, Serial stop, std::size_t before,
                           std::size_t after) {
  finish(true);
  if (!coming_) coming_ = std::make_unique<Blocks>(format_);
  std::swap(ready_, coming_);
  coming_->clear();
  stop = std::min(stop, segments_.stop());
  std::erase_if(serials, [&](Serial serial) { return serial < segments_.start || serial >= stop; });
  if (serials.empty()) return;
  job_ = std::make_shared<Job>();
  job_->work = [before, after, blocks = coming_.get(), segments = segments_,
                serials = std::move(serials)] {
    try {
      blocks->read(segments, segments.around(serials, before, after), kAheadBytes);
    } catch (const std::exception&) {
      // The rows may never be needed. If one is, `fill` reads it again and reports the fault.
    }
  };
  try {
    std::thread([job = job_] { job->run(true); }).detach();
  } catch (const std::system_error&) {
    // No thread could be started, so `finish` does the work.
  }
}

void ColdFiles::fill(std::span<const Serial> first, std::span<const Serial> last, Serial stop,
                     Targets columns) {
  struct Part {
    std::size_t at, from, to;  // a row of the result, and a range of its columns
  };
  const std::size_t all = columns.size(), split = std::min(format_.split, all);
  std::vector<Serial> serials, missing;
  std::vector<Part> parts;
  serials.reserve(first.size()), parts.reserve(first.size());
  for (std::size_t i = 0; i < first.size(); ++i) {
    const bool whole = first[i] == last[i] || split == all;
    if (first[i] < stop) serials.push_back(first[i]), parts.push_back({i, 0, whole ? all : split});
    if (!whole && last[i] < stop) serials.push_back(last[i]), parts.push_back({i, split, all});
  }

  const std::vector<Address> addresses = segments_.locate(serials);
  for (const Address& address : addresses) ready_->expect(address);
  std::vector<Blocks::Row> rows(addresses.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = ready_->find(addresses[i]);
    if (rows[i].record == nullptr) {
      missing.push_back(addresses[i].block);
    } else {
      prefetch(rows[i].record), prefetch(rows[i].record + format_.record_bytes - 1);
    }
  }
  missed_.read(segments_, std::move(missing), SIZE_MAX);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto [at, from, to] = parts[i];
    copy(rows[i].record ? rows[i] : missed_.find(addresses[i]), from, to, at, columns);
  }
  if (missed_.bytes() > kAheadBytes) missed_ = Blocks(format_);
}

void ColdFiles::copy(const Blocks::Row& row, std::size_t from, std::size_t to, std::size_t at,
                     Targets columns) const {
  for (std::size_t c = from; c < to; ++c) {
    const auto [bytes, depth, offset, pool] = format_.fields[c];
    std::byte* out = columns[c] + at * bytes;
    if (depth == 0) std::memcpy(out, row.record + offset, bytes);
    for (std::size_t j = 0; j < depth; ++j) {
      const std::size_t size = bytes / depth, id = id_at(row.record + offset, j);
      std::memcpy(out + j * size, row.base + row.pools[pool] + id * size, size);
    }
  }
}

}  // namespace rlkit::replay
