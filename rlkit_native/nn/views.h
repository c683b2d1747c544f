// The views and scratch memory that kernels work on. The bindings check their shapes.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <stdexcept>
#include <string>

#include "nn/simd/simd.h"

namespace rlkit::nn {

using Floats = std::span<const float>;
using MutableFloats = std::span<float>;

// A contiguous row-major matrix.
template <class T>
struct Rows {
  T* data = nullptr;
  Index rows = 0, columns = 0;

  T* operator[](Index row) const { return data + row * columns; }
  Index size() const { return rows * columns; }
};

using Matrix = Rows<const float>;
using MutableMatrix = Rows<float>;

// Uninitialised floats that start on a cache line.
class Buffer {
 public:
  // At least `size` floats. Growing loses the contents.
  float* reserve(Index size) {
    if (size > capacity_ || !data_) {
      data_.reset(static_cast<float*>(::operator new(size * sizeof(float), kAlignment)));
      capacity_ = size;
    }
    return data_.get();
  }

  Index capacity() const { return capacity_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(float* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<float, Free> data_;
  Index capacity_ = 0;
};

// This thread's scratch memory, valid until it next calls this.
inline float* scratch(Index size) {
  thread_local Buffer buffer;
  return buffer.reserve(size);
}

[[noreturn]] inline void refuse_non_finite(const char* what, Index row) {
  throw std::invalid_argument(std::string("The policy's ") + what + " are not finite in row " +
                              std::to_string(row) + ", so no action can be chosen.");
}

}  // namespace rlkit::nn
