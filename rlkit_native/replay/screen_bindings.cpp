// A quick look at the arguments of `add`. rlkit/kernels/replay/screen.py is its reference. It is
// all about Python objects, so it has no plain C++ half.
#include <cfloat>
#include <optional>
#include <tuple>

#include "replay/glue.h"

namespace rlkit::replay {
namespace {

using namespace py::literals;
using Rule = std::tuple<py::dtype, Shape, std::optional<std::pair<std::int64_t, std::int64_t>>>;

// NaN is within no range. There is no early exit, so that the loop is vectorised.
template <typename T>
bool all_within(const py::array& array, T low, T high) {
  int within = 1;
  for (T value : std::span(static_cast<const T*>(array.data()), array.size())) {
    within &= (value >= low) & (value <= high);
  }
  return within;
}

bool passes(py::handle value, const Rule& rule) {
  const auto& [dtype, shape, choices] = rule;
  if (!py::isinstance<py::array>(value)) return false;
  const auto array = py::reinterpret_borrow<py::array>(value);
  if (!is_plain(array) || !std::ranges::equal(shape, std::span(array.shape(), array.ndim()))) {
    return false;
  }
  if (dtype.kind() == 'f') {
    if (dtype.itemsize() == 4 && has_dtype(array, py::dtype::of<float>())) {
      return all_within<float>(array, -FLT_MAX, FLT_MAX);
    }
    return (dtype.itemsize() == 4 || dtype.itemsize() == 8) &&
           has_dtype(array, py::dtype::of<double>()) &&
           all_within<double>(array, -FLT_MAX, FLT_MAX);
  }
  if (!has_dtype(array, dtype)) return false;
  return !choices || (has_dtype(array, py::dtype::of<std::int64_t>()) &&
                      all_within(array, choices->first, choices->second));
}

struct Screen {
  std::vector<Rule> rules;

  py::list doubts(const py::sequence& values) const {
    require(values.size() == rules.size(), "A screen needs one value for each rule.");
    py::list positions;
    for (std::size_t at = 0; at < rules.size(); ++at) {
      if (!passes(py::object(values[at]), rules[at])) positions.append(at);
    }
    return positions;
  }
};

}  // namespace

void bind_screen(py::module_& module) {
  py::class_<Screen>(module, "Screen", "See rlkit.kernels.replay.Screen.")
      .def(py::init<std::vector<Rule>>(), "rules"_a)
      .def("doubts", &Screen::doubts, "values"_a);
}

}  // namespace rlkit::replay
