#include "nn/python/arrays.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "nn/python/tensors.h"

namespace rlkit::nn::python {
namespace {

template <class Lengths>
std::string shape_text(const Lengths& lengths) {
  std::string text;
  for (const Index length : lengths) {
    text += (text.empty() ? "" : ", ") + (length == kAny ? "any" : std::to_string(length));
  }
  return "(" + text + (std::size(lengths) == 1 ? ",)" : ")");
}

template <class T>
bool is_usable(py::handle value) {
  if (!py::isinstance<py::array_t<T, py::array::c_style>>(value)) return false;
  const void* data = py::reinterpret_borrow<py::array>(value).data();
  return reinterpret_cast<std::uintptr_t>(data) % alignof(T) == 0;
}

// `kinds` lists the NumPy kinds that convert to T, and `content` names them.
template <class T>
py::array readable(py::handle given, const char* name, Shape shape, std::string_view kinds,
                   const char* content) {
  const py::object value = unwrap_tensor(given);
  const bool usable = is_usable<T>(value);
  py::array array = usable ? py::reinterpret_borrow<py::array>(value) : py::array::ensure(value);
  if (!usable) {
    if (!array || kinds.find(array.dtype().kind()) == kinds.npos) {
      throw py::value_error(std::string(name) + " must be an array of " + content + ".");
    }
    array = array.attr("astype")(py::dtype::of<T>(), "C");
  }
  check_shape(array, name, shape);
  return array;
}

}  // namespace

void check_shape(const py::array& array, const char* name, Shape shape) {
  const std::span actual(array.shape(), static_cast<std::size_t>(array.ndim()));
  const auto fits = [](Index wanted, Index length) { return wanted == kAny || wanted == length; };
  if (!std::ranges::equal(shape, actual, fits)) {
    throw py::value_error(std::string(name) + " has shape " + shape_text(actual) +
                          ", but must have shape " + shape_text(shape) + ".");
  }
}

Input input(py::handle value, const char* name, Shape shape) {
  return Input(readable<float>(value, name, shape, "fiub", "real numbers"));
}

Array<const double> double_input(py::handle value, const char* name, Shape shape) {
  return Array<const double>(readable<double>(value, name, shape, "fiub", "real numbers"));
}

Array<const std::uint8_t> bool_input(py::handle value, const char* name, Shape shape) {
  return Array<const std::uint8_t>(readable<bool>(value, name, shape, "fiub", "booleans"));
}

Array<const std::int64_t> index_input(py::handle value, const char* name, Shape shape) {
  return Array<const std::int64_t>(readable<std::int64_t>(value, name, shape, "iu", "integers"));
}

Input choices_input(py::handle value, const char* name) {
  Input choices = input(value, name, {kAny, kAny});
  if (choices.columns() == 0) throw py::value_error(std::string(name) + " has no columns.");
  return choices;
}

Output in_place(py::handle given, const char* name, Shape shape, bool written) {
  const py::object value =
      written ? unwrap_tensor(given) : py::reinterpret_borrow<py::object>(given);
  if (!is_usable<float>(value)) {
    throw py::value_error(std::string(name) +
                          " is used in place, so it must be a contiguous float32 array.");
  }
  auto array = py::reinterpret_borrow<py::array>(value);
  if (written && !array.writeable()) {
    throw py::value_error(std::string(name) + " is written in place, but is read-only.");
  }
  check_shape(array, name, shape);
  return Output(std::move(array));
}

Output output(Shape shape) { return Output(py::array_t<float>(py::array::ShapeContainer(shape))); }

}  // namespace rlkit::nn::python
