// Zstandard's decoder, from a library that is found at run time, so that building needs none.
#pragma once

#include <memory>

#include "replay/records.h"

namespace rlkit::replay {

// Opens a shared library by name or path, unless one is open already. Returns whether one now is.
bool load_zstd(const std::string& library);

// For one thread at a time.
class Inflater {
 public:
  Inflater();

  // The size that a frame says it inflates to. It is huge if the frame does not say.
  static std::uint64_t size_of(Bytes frame);
  // Fills `out` exactly, and verifies the frame's checksum.
  void inflate(Bytes frame, std::span<std::byte> out);

 private:
  std::unique_ptr<void, std::size_t (*)(void*)> context_;
};

}  // namespace rlkit::replay
