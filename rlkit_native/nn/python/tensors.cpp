// `tensor.detach().numpy()` takes longer than most kernels do. DLPack's C exchange API, which
// recent versions of torch offer, describes a tensor in a tenth of the time.
#include "nn/python/tensors.h"

#include <cstdint>

namespace rlkit::nn::python {
namespace {

namespace py = pybind11;

// The layouts that major version 1 of the DLPack ABI fixes, as far as they are read here.
struct Description {
  void* data;
  std::int32_t device_type, device_id, axes;
  std::uint8_t type_code, type_bits;
  std::uint16_t type_lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;  // in elements
  std::uint64_t byte_offset;
};

struct Exchange {
  std::uint32_t major_version, minor_version;
  const void* unused[4];
  int (*describe)(void* object, Description* out);  // may be null
};

constexpr std::int32_t kCpu = 1;
constexpr std::uint8_t kFloat = 2;

const Exchange* exchange_of(py::handle type) {
  const py::object capsule = py::getattr(type, "__dlpack_c_exchange_api__", py::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return nullptr;
  const auto* exchange =
      static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return exchange->major_version == 1 && exchange->describe ? exchange : nullptr;
}

bool is_plain_float32(const Description& tensor) {
  if (!tensor.data || tensor.device_type != kCpu || tensor.type_code != kFloat ||
      tensor.type_bits != 32 || tensor.type_lanes != 1 || !tensor.strides) {
    return false;
  }
  std::int64_t stride = 1;
  for (int axis = tensor.axes - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

}  // namespace

py::object unwrap_tensor(py::handle value) {
  // The last type to offer the API, kept alive so that no other takes its address. The GIL guards
  // both.
  static py::handle known_type;
  static const Exchange* exchange = nullptr;

  const py::handle type = py::type::handle_of(value);
  if (!type.is(known_type)) {
    if (py::isinstance<py::array>(value)) return py::reinterpret_borrow<py::object>(value);
    if (const Exchange* offered = exchange_of(type)) {
      known_type.dec_ref();
      known_type = type.inc_ref();
      exchange = offered;
    }
  }
  if (type.is(known_type)) {
    Description tensor{};
    if (exchange->describe(value.ptr(), &tensor) != 0) {
      PyErr_Clear();  // numpy(), below, gives the clearer error
    } else if (is_plain_float32(tensor)) {
      const char* data = static_cast<const char*>(tensor.data) + tensor.byte_offset;
      return py::array_t<float>(py::array::ShapeContainer(tensor.shape, tensor.shape + tensor.axes),
                                reinterpret_cast<const float*>(data), value);
    }
  }
  if (py::hasattr(value, "detach")) return value.attr("detach")().attr("numpy")();
  return py::reinterpret_borrow<py::object>(value);
}

}  // namespace rlkit::nn::python
