#include <pybind11/pybind11.h>

namespace rlkit {
void bind_replay(pybind11::module_) {}
}  // namespace rlkit
