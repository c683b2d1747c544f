#include "replay/pages.h"

#include <algorithm>
#include <cstdlib>

#if defined(__linux__)
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace rlkit::replay {

// AddressSanitizer knows the bounds of what calloc gives, and not of what mmap does.
#if defined(__linux__) && !defined(RLKIT_SANITIZE)

void* reserve_pages(std::size_t bytes, PageSize size) {
  constexpr std::size_t kLarge = std::size_t{4} << 20;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  // Advice only: a kernel without huge pages refuses it, and nothing is lost.
  const std::size_t small = size == PageSize::kSmall ? bytes : std::min(bytes, kLarge);
  madvise(start, small, MADV_NOHUGEPAGE);
  if (small < bytes) madvise(static_cast<char*>(start) + small, bytes - small, MADV_HUGEPAGE);
  return start;
}

void release_pages(void* start, std::size_t bytes) { munmap(start, bytes); }

void discard_pages(void* start, std::size_t bytes) {
  const std::uintptr_t page = sysconf(_SC_PAGESIZE), at = reinterpret_cast<std::uintptr_t>(start);
  const std::uintptr_t first = (at + page - 1) / page * page, stop = (at + bytes) / page * page;
  if (first < stop) madvise(reinterpret_cast<void*>(first), stop - first, MADV_DONTNEED);
}

#else

void* reserve_pages(std::size_t bytes, PageSize) {
  void* start = std::calloc(bytes, 1);
  if (start == nullptr) throw std::bad_alloc();
  return start;
}

void release_pages(void* start, std::size_t) { std::free(start); }

void discard_pages(void*, std::size_t) {}

#endif

}  // namespace rlkit::replay
