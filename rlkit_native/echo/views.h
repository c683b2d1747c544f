// The views that EchoRL's kernels work on. The bindings check their lengths.
#pragma once

#include <cstdint>
#include <span>

namespace rlkit::echo {

using Reals = std::span<const double>;
using MutableReals = std::span<double>;
using Integers = std::span<const std::int64_t>;
using MutableIntegers = std::span<std::int64_t>;

}  // namespace rlkit::echo
