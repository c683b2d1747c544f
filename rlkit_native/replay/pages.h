// Zeroed memory that costs nothing until it is written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace rlkit::replay {

// Huge pages make random reads of a large table cheaper, but memory then grows 2 MB at a time. So
// even a table that asks for them starts on small ones.
enum class PageSize { kSmall, kHugeOnceLarge };

void* reserve_pages(std::size_t bytes, PageSize size);  // throws std::bad_alloc
void release_pages(void* start, std::size_t bytes);
// Gives the whole pages in a range back to the system, where it can. Their contents are lost.
void discard_pages(void* start, std::size_t bytes);

// An array of `count` values for which all-zero bytes are valid.
template <typename T>
class Pages {
 public:
  explicit Pages(std::size_t count, PageSize size = PageSize::kHugeOnceLarge)
      : data_(static_cast<T*>(reserve_pages(bytes_of(count), size)), Release{bytes_of(count)}) {}

  T* data() const { return data_.get(); }
  T& operator[](std::size_t index) const { return data_.get()[index]; }

 private:
  struct Release {
    std::size_t bytes;
    void operator()(T* start) const { release_pages(start, bytes); }
  };

  static std::size_t bytes_of(std::size_t count) {
    if (count > PTRDIFF_MAX / sizeof(T)) throw std::bad_alloc();
    return count * sizeof(T);
  }

  std::unique_ptr<T, Release> data_;
};

}  // namespace rlkit::replay
