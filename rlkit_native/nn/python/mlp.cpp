// The bindings of the MLP.
#include "nn/mlp.h"

#include <algorithm>
#include <string>
#include <vector>

#include "nn/python/arrays.h"

namespace rlkit::nn::python {
namespace {

// Saved activations are large and short-lived. malloc would hand their pages back to the system
// and fault them in again at every update, so freed buffers wait here. The GIL guards the list.
constexpr std::size_t kMostSpares = 16;
constexpr Index kLargestSpare = 1 << 20;

std::vector<std::unique_ptr<Buffer>>& spare_buffers() {
  // Never destroyed, because an array may be freed while the process exits.
  static auto& spares = *new std::vector<std::unique_ptr<Buffer>>();
  return spares;
}

Output recycled_output(Index size) {
  auto& spares = spare_buffers();
  spares.reserve(kMostSpares);
  std::unique_ptr<Buffer> buffer;
  if (spares.empty()) {
    buffer = std::make_unique<Buffer>();
  } else {
    buffer = std::move(spares.back());
    spares.pop_back();
  }
  const float* data = buffer->reserve(size);
  const py::capsule owner(buffer.get(), [](void* pointer) {
    std::unique_ptr<Buffer> freed(static_cast<Buffer*>(pointer));
    if (spare_buffers().size() < kMostSpares && freed->capacity() <= kLargestSpare) {
      spare_buffers().push_back(std::move(freed));
    }
  });
  buffer.release();
  return Output(py::array_t<float>(size, data, owner));
}

Activation activation_named(const std::string& name) {
  if (name == "relu") return Activation::kRelu;
  if (name == "tanh") return Activation::kTanh;
  throw py::value_error("There is no kernel for the activation '" + name + "'. Use relu or tanh.");
}

void check_threads(int threads) {
  if (threads < 1) {
    throw py::value_error("threads is " + std::to_string(threads) + ", but must be at least 1.");
  }
}

// An Mlp, and the arrays that it views.
class BoundMlp {
 public:
  BoundMlp(const py::sequence& weights, const py::sequence& biases, const std::string& activation,
           bool activate_last)
      : mlp_{{}, activation_named(activation), activate_last} {
    if (weights.empty() || weights.size() != biases.size()) {
      throw py::value_error("An Mlp needs at least one layer, and one bias for each weight.");
    }
    for (std::size_t l = 0; l < weights.size(); ++l) {
      const std::string at = std::to_string(l) + "]";
      const Output weight = hold(weights[l], "weights[" + at, {kAny, l ? mlp_.outputs() : kAny});
      const Output bias = hold(biases[l], "biases[" + at, {weight.rows()});
      mlp_.layers.push_back({weight, bias.data()});
      weights_ += weight.size();
    }
  }

  py::object forward(py::handle x, int threads) const {
    return forward_into(input(x, "x", {kAny, mlp_.inputs()}), {}, threads);
  }

  py::tuple forward_saving(py::handle x, int threads) const {
    const Input rows = input(x, "x", {kAny, mlp_.inputs()});
    const Output saved = recycled_output(saved_size(mlp_, rows.rows()));
    return py::make_tuple(forward_into(rows, saved, threads), saved.object());
  }

  py::object backward(py::handle x, py::handle saved, py::handle d_out, const BoundMlp* grads,
                      bool input_grad, int threads) const {
    check_threads(threads);
    if (grads) check_gradients(*grads);
    const Index batch = input(x, "x", {kAny, mlp_.inputs()}).rows();
    const Input values = input(saved, "saved", {saved_size(mlp_, batch)});
    const Input delta = input(d_out, "d_out", {batch, mlp_.outputs()});
    const Output d_x = input_grad ? output({batch, mlp_.inputs()}) : Output();
    run(cost(batch),
        [&] { mlp_backward(mlp_, values, delta, grads ? &grads->mlp_ : nullptr, d_x, threads); });
    return input_grad ? d_x.object() : py::none();
  }

 private:
  Output hold(const py::object& value, const std::string& name, Shape shape) {
    Output array = in_place(value, name.c_str(), shape, /*written=*/false);
    arrays_.push_back(py::reinterpret_borrow<py::array>(array.object()));
    return array;
  }

  py::object forward_into(const Input& x, MutableFloats saved, int threads) const {
    check_threads(threads);
    const Output out = output({x.rows(), mlp_.outputs()});
    run(cost(x.rows()), [&] { mlp_forward(mlp_, x, out, saved, threads); });
    return out.object();
  }

  void check_gradients(const BoundMlp& grads) const {
    const auto alike = [](const Layer& a, const Layer& b) {
      return a.inputs() == b.inputs() && a.outputs() == b.outputs();
    };
    if (!std::ranges::equal(mlp_.layers, grads.mlp_.layers, alike)) {
      throw py::value_error("grads must have the same layer shapes as this Mlp.");
    }
    if (!std::ranges::all_of(grads.arrays_, &py::array::writeable)) {
      throw py::value_error("grads is written in place, but is read-only.");
    }
  }

  // In the units of `run`: a few hundred multiply-adds take as long as one value of a loss head.
  Index cost(Index batch) const { return batch * weights_ / 384; }

  Mlp mlp_;
  Index weights_ = 0;
  std::vector<py::array> arrays_;
};

}  // namespace

void bind_mlp(py::module_& module) {
  using namespace py::literals;
  py::class_<BoundMlp>(module, "Mlp")
      .def(py::init<const py::sequence&, const py::sequence&, const std::string&, bool>(),
           "weights"_a, "biases"_a, "activation"_a, "activate_last"_a)
      .def("forward", &BoundMlp::forward, "x"_a, "threads"_a = 1)
      .def("forward_saving", &BoundMlp::forward_saving, "x"_a, "threads"_a = 1)
      .def("backward", &BoundMlp::backward, "x"_a, "saved"_a, "d_out"_a, "grads"_a, "input_grad"_a,
           "threads"_a = 1);
}

}  // namespace rlkit::nn::python
