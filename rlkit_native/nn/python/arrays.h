// NumPy arrays as checked views. Suitable arrays pass through without a copy or a conversion.
#pragma once

#include <pybind11/numpy.h>

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "nn/choices.h"

namespace rlkit::nn::python {

namespace py = pybind11;

using Shape = std::initializer_list<Index>;
constexpr Index kAny = -1;  // in a Shape, any length

// Throws ValueError unless `array` has this shape.
void check_shape(const py::array& array, const char* name, Shape shape);

// Holds an array and a view of it. An array of one axis is a matrix of one column.
template <class T>
class Array {
 public:
  Array() = default;
  explicit Array(py::array array)
      : view_{static_cast<T*>(const_cast<void*>(array.data())),
              array.ndim() > 0 ? array.shape()[0] : 1, array.ndim() > 1 ? array.shape()[1] : 1},
        object_(std::move(array)) {}

  const py::object& object() const { return object_; }
  T* data() const { return view_.data; }
  Index rows() const { return view_.rows; }
  Index columns() const { return view_.columns; }
  Index size() const { return view_.size(); }

  operator Rows<T>() const { return view_; }
  operator std::span<T>() const { return {data(), static_cast<std::size_t>(size())}; }

 private:
  Rows<T> view_;
  py::object object_;
};

using Input = Array<const float>;
using Output = Array<float>;

// Something to read, converted if its dtype or layout does not suit.
Input input(py::handle value, const char* name, Shape shape);
Array<const double> double_input(py::handle value, const char* name, Shape shape);
Array<const std::uint8_t> bool_input(py::handle value, const char* name, Shape shape);
Array<const std::int64_t> index_input(py::handle value, const char* name, Shape shape);

// None gives a view without data.
inline Input optional_input(py::handle value, const char* name, Shape shape) {
  return value.is_none() ? Input() : input(value, name, shape);
}

// A matrix with a column for each action, of which there must be one at least.
Input choices_input(py::handle value, const char* name);

// A mask for `choices`, or None.
class MaskInput {
 public:
  MaskInput(py::handle value, const Input& choices) {
    if (!value.is_none()) array_ = bool_input(value, "mask", {choices.rows(), choices.columns()});
  }

  operator Mask() const { return {array_}; }

 private:
  Array<const std::uint8_t> array_;
};

// Something that is used where it lies, and so cannot be converted. One that is not `written` may
// be kept past the call, and so cannot be a tensor.
Output in_place(py::handle value, const char* name, Shape shape, bool written = true);

// A new, uninitialised array.
Output output(Shape shape);

// Runs `kernel`, without the GIL unless it has so few values to handle that it takes about a
// microsecond.
template <class Kernel>
auto run(Index values, Kernel kernel) {
  std::optional<py::gil_scoped_release> released;
  if (values > 128) released.emplace();
  return kernel();
}

void bind_mlp(py::module_& module);
void bind_distributions(py::module_& module);
void bind_learning(py::module_& module);
void bind_plans(py::module_& module);

}  // namespace rlkit::nn::python
