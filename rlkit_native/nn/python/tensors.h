// Reads torch's tensors without linking to torch.
#pragma once

#include <pybind11/numpy.h>

namespace rlkit::nn::python {

// A tensor as an array over its memory, and anything else as it is. The array must not outlive the
// call, because a tensor can be given other memory.
pybind11::object unwrap_tensor(pybind11::handle value);

}  // namespace rlkit::nn::python
