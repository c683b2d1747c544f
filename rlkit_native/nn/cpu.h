// Which instruction set runs, and the floating-point mode that it runs in.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "nn/simd/simd.h"

namespace rlkit::nn {

// The instruction sets that this CPU can run, best first.
std::span<const Simd* const> supported_simd();

// The one in use, in every thread: the best, until another is selected.
const Simd& simd();

// Throws std::invalid_argument unless this CPU can run `name`.
void select_simd(std::string_view name);

// While it lives, this thread treats denormal numbers as zero. Arithmetic on them can be a hundred
// times slower, and Adam's moments for a dead unit decay into that range and stay there.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t previous_;
};

// Tells the CPU that this thread is in a spin loop.
void spin_hint();

}  // namespace rlkit::nn
