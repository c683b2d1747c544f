// The extension's entry point. Each topic folder has its own bindings.
#include <pybind11/pybind11.h>

namespace rlkit {
void bind_echo(pybind11::module_ module);
void bind_nn(pybind11::module_ module);
void bind_planted(pybind11::module_ module);
void bind_replay(pybind11::module_ module);
}  // namespace rlkit

PYBIND11_MODULE(rlkit_native, module) {
  module.doc() = "rlkit's C++ kernels. Use them through rlkit.kernels.";
  rlkit::bind_nn(module.def_submodule("nn", "Networks, acting, losses, optimisation, returns."));
  rlkit::bind_echo(module.def_submodule("echo", "Bandwidth, plan surprise and prefixes."));
  rlkit::bind_replay(module.def_submodule("replay", "Replay rings and sum trees."));
#ifdef RLKIT_SANITIZE
  rlkit::bind_planted(module.def_submodule("planted", "Faults that the sanitizers must catch."));
#endif
}
