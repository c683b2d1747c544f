#include "replay/glue.h"

namespace rlkit {

void bind_replay(pybind11::module_ module) {
  pybind11::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const replay::Error& error) {
      const auto errors = pybind11::module_::import("rlkit.common.errors");
      pybind11::set_error(errors.attr("StorageError"), error.what());
    }
  });
  replay::bind_ring(module);
  replay::bind_sum_tree(module);
  replay::bind_screen(module);
  replay::bind_scores(module);
#if defined(RLKIT_COLD_FILES)
  replay::bind_cold(module);
#endif
}

}  // namespace rlkit
