// Faults that only the sanitized build has. Its tests commit them, to show that they are caught.
#include <pybind11/pybind11.h>

#include <limits>
#include <span>
#include <vector>

#include "replay/pages.h"

namespace rlkit {

void bind_planted(pybind11::module_ module) {
  module.def("overflow_heap", [](std::size_t size) { return std::vector<int>(size).data()[size]; });
  module.def("overflow_table", [](std::size_t size) { return replay::Pages<int>(size)[size]; });
  module.def("overflow_span", [](std::size_t size) {
    std::vector<int> values(2 * size);
    return std::span(values).first(size)[size];
  });
  module.def("overflow_integer", [](int step) { return std::numeric_limits<int>::max() + step; });
}

}  // namespace rlkit
