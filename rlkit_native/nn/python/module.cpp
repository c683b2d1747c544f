// The submodule rlkit_native.nn. stubs/nn.pyi describes it.
#include <string>

#include "nn/cpu.h"
#include "nn/python/arrays.h"

namespace rlkit {

void bind_nn(pybind11::module_ module) {
  module.def("instruction_sets", [] {
    pybind11::list names;
    for (const nn::Simd* simd : nn::supported_simd()) names.append(simd->name);
    return names;
  });
  module.def("instruction_set", [] { return nn::simd().name; });
  module.def(
      "set_instruction_set", [](const std::string& name) { nn::select_simd(name); },
      pybind11::arg("name"));
  nn::python::bind_mlp(module);
  nn::python::bind_distributions(module);
  nn::python::bind_learning(module);
  nn::python::bind_plans(module);
}

}  // namespace rlkit
