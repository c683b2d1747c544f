#include "replay/zstd.h"

#include <dlfcn.h>

namespace rlkit::replay {
namespace {

// These four have been in the stable interface since version 1.3.
struct Api {
  void* (*create)();
  std::size_t (*free)(void*);
  std::size_t (*inflate)(void*, void*, std::size_t, const void*, std::size_t);
  unsigned long long (*size_of)(const void*, std::size_t);
} api;  // set once, under the GIL, before any Inflater is made

template <typename Function>
bool find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

void* new_context() {
  require(api.create != nullptr, "No Zstandard library has been loaded.");
  void* context = api.create();
  if (context == nullptr) throw std::bad_alloc();
  return context;
}

}  // namespace

bool load_zstd(const std::string& name) {
  if (api.create != nullptr) return true;
  void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return false;
  Api found{};
  if (find(library, "ZSTD_createDCtx", found.create) &&
      find(library, "ZSTD_freeDCtx", found.free) &&
      find(library, "ZSTD_decompressDCtx", found.inflate) &&
      find(library, "ZSTD_getFrameContentSize", found.size_of)) {
    api = found;
    return true;
  }
  dlclose(library);
  return false;
}

Inflater::Inflater() : context_(new_context(), api.free) {}

std::uint64_t Inflater::size_of(Bytes frame) { return api.size_of(frame.data(), frame.size()); }

void Inflater::inflate(Bytes frame, std::span<std::byte> out) {
  const std::size_t size =
      api.inflate(context_.get(), out.data(), out.size(), frame.data(), frame.size());
  require(size == out.size(), "a block is damaged");  // an error code is no size
}

}  // namespace rlkit::replay
