#include "nn/cpu.h"

#include <atomic>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef RLKIT_X86
#include <xmmintrin.h>
#endif

namespace rlkit::nn {
namespace {

#if defined(RLKIT_X86)
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR.FTZ and MXCSR.DAZ
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(RLKIT_ARM)
constexpr std::uint64_t kFlushBits = 1 << 24;  // FPCR.FZ
std::uint64_t float_mode() {
  std::uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t) {}
#endif

std::vector<const Simd*> detect() {
  std::vector<const Simd*> found;
#if defined(RLKIT_X86)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f")) found.push_back(&kAvx512);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.push_back(&kAvx2);
#elif defined(RLKIT_ARM)
  found.push_back(&kNeon);
#endif
  found.push_back(&kScalar);
  return found;
}

const std::vector<const Simd*> supported = detect();
std::atomic<const Simd*> selected = supported.front();

}  // namespace

std::span<const Simd* const> supported_simd() { return supported; }

const Simd& simd() { return *selected.load(std::memory_order_relaxed); }

void select_simd(std::string_view name) {
  std::string choices;
  for (const Simd* candidate : supported) {
    if (name == candidate->name) return selected.store(candidate);
    choices += (choices.empty() ? "" : ", ") + std::string(candidate->name);
  }
  throw std::invalid_argument("This CPU has no instruction set '" + std::string(name) +
                              "'. Use one of: " + choices + ".");
}

FlushDenormals::FlushDenormals() : previous_(float_mode()) {
  set_float_mode(previous_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() { set_float_mode(previous_); }

void spin_hint() {
#if defined(RLKIT_X86)
  _mm_pause();
#elif defined(RLKIT_ARM)
  asm volatile("yield");
#endif
}

}  // namespace rlkit::nn
