// What replay's bindings share: NumPy arrays in and out, and locking.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "replay/records.h"

namespace rlkit::replay {

namespace py = pybind11;
using Shape = std::vector<py::ssize_t>;

void bind_ring(py::module_& module);
void bind_sum_tree(py::module_& module);
void bind_screen(py::module_& module);
void bind_scores(py::module_& module);
void bind_cold(py::module_& module);

using Group = std::vector<std::tuple<py::dtype, Shape, std::size_t>>;  // dtype, shape, depth

inline std::vector<Column> columns_of(const Group& group) {
  std::vector<Column> columns;
  for (const auto& [dtype, shape, depth] : group) {
    require(std::string_view("biuf").find(dtype.kind()) != std::string_view::npos,
            "A column must hold numbers.");
    py::ssize_t bytes = dtype.itemsize();
    for (py::ssize_t length : shape) {
      require(length > 0 && length <= INT32_MAX / bytes, "A column must be from 1 byte to 2 GB.");
      bytes *= length;
    }
    columns.push_back({static_cast<std::size_t>(bytes), depth});
  }
  return columns;
}

inline constexpr std::size_t kRealWork = std::size_t{1} << 17;  // bytes; worth releasing the GIL

// An object that Python threads take turns with.
template <typename T>
class Shared {
 public:
  template <typename... Args>
  explicit Shared(Args&&... args) : object_(std::forward<Args>(args)...) {}

  // Calls `work(object)`, which touches about `bytes` of memory and must not use Python. Small work
  // keeps the GIL, as getting it back can take milliseconds. Nobody waits for the lock with it.
  template <typename Work>
  auto run(std::size_t bytes, Work work) {
    if (bytes < kRealWork) {
      if (std::unique_lock lock(mutex_, std::try_to_lock); lock) return work(object_);
    }
    py::gil_scoped_release release;
    std::lock_guard lock(mutex_);
    return work(object_);
  }

 private:
  std::mutex mutex_;
  T object_;
};

inline bool has_dtype(const py::array& array, const py::dtype& dtype) {
  const py::dtype own = array.dtype();
  return own.is(dtype) || own.equal(dtype);
}

using NumPy = py::detail::npy_api;
inline constexpr int kPlain = NumPy::NPY_ARRAY_C_CONTIGUOUS_ | NumPy::NPY_ARRAY_ALIGNED_;

inline bool is_plain(const py::array& array) { return (array.flags() & kPlain) == kPlain; }

// `value` as a contiguous, aligned array of `dtype`. It is copied only if it is not one already.
inline py::array as_array(py::handle value, const py::dtype& dtype) {
  if (py::isinstance<py::array>(value)) {
    auto array = py::reinterpret_borrow<py::array>(value);
    if (is_plain(array) && has_dtype(array, dtype)) return array;
  }
  constexpr int kFlags = kPlain | NumPy::NPY_ARRAY_FORCECAST_ | NumPy::NPY_ARRAY_ENSUREARRAY_;
  PyObject* converted =  // takes over a reference to the dtype
      NumPy::get().PyArray_FromAny_(value.ptr(), dtype.inc_ref().ptr(), 0, 0, kFlags, nullptr);
  if (converted == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::array>(converted);
}

// `value` as an array of `rows` values, each of `shape`.
inline py::array as_rows(py::handle value, const py::dtype& dtype, py::ssize_t rows,
                         const Shape& shape = {}) {
  py::array array = as_array(value, dtype);
  if (array.ndim() == std::ssize(shape) + 1 && array.shape(0) == rows &&
      std::equal(shape.begin(), shape.end(), array.shape() + 1)) {
    return array;
  }
  const py::object wanted = py::make_tuple(rows) + py::tuple(py::cast(shape));
  throw Error(
      py::str("An array must have shape {}, but has {}.").format(wanted, array.attr("shape")));
}

// A caller's one-axis array, kept alive and readable without the GIL.
template <typename T>
class Vector {
 public:
  explicit Vector(py::handle value) : array_(as_array(value, py::dtype::of<T>())) {
    if (array_.ndim() != 1) {
      throw Error("An array must have one axis, but has " + std::to_string(array_.ndim()) + ".");
    }
    values = {static_cast<const T*>(array_.data()), static_cast<std::size_t>(array_.shape(0))};
  }

  std::size_t size() const { return values.size(); }
  py::ssize_t rows() const { return std::ssize(values); }

  std::span<const T> values;

 private:
  py::array array_;
};

// Hands `values` to NumPy without copying them.
template <typename T>
py::array to_numpy(std::vector<T> values, const py::dtype& dtype, Shape shape) {
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  py::capsule owner(owned.get(), [](void* data) { delete static_cast<std::vector<T>*>(data); });
  return py::array(dtype, std::move(shape), owned.release()->data(), owner);
}

}  // namespace rlkit::replay
