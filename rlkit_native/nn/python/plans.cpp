// The bindings of the gathers and of the latent planner's kernels.
#include "nn/plans.h"

#include "nn/python/arrays.h"

namespace rlkit::nn::python {
namespace {

py::object take_rows_backward(py::handle d_taken_in, py::handle index_in, Index rows) {
  const Input d_taken = input(d_taken_in, "d_taken", {kAny, kAny});
  const auto index = index_input(index_in, "index", {d_taken.rows()});
  const Output d_x = output({rows, d_taken.columns()});
  run(d_taken.size() / 16, [&] { nn::take_rows_backward(d_taken, index, d_x); });
  return d_x.object();
}

// The arrays that a Windows views.
struct WindowsInput {
  WindowsInput(py::handle lengths_in, py::handle rows_in, Index size)
      : lengths(index_input(lengths_in, "lengths", {kAny})),
        rows(index_input(rows_in, "rows", {kAny})),
        size(size) {
    if (size < 1 || size > INT32_MAX) throw py::value_error("size must be from 1 to 2^31 - 1.");
  }

  operator Windows() const { return {lengths, rows, size}; }

  Array<const std::int64_t> lengths, rows;
  Index size;
};

py::object take_windows(py::handle tokens_in, py::handle memory_in, py::handle lengths,
                        py::handle rows, Index size) {
  const WindowsInput windows(lengths, rows, size);
  const Input tokens = input(tokens_in, "tokens", {kAny, kAny});
  const Index runs = windows.lengths.size(), width = tokens.columns();
  const Input memory = optional_input(memory_in, "memory", {runs, size - 1, width});
  const Output taken = output({windows.rows.size(), size * width});
  run(taken.size() / 16,
      [&] { nn::take_windows(windows, tokens, {memory.data(), runs, (size - 1) * width}, taken); });
  return taken.object();
}

py::object take_windows_backward(py::handle d_taken_in, py::handle lengths, py::handle rows,
                                 Index size, Index count) {
  const WindowsInput windows(lengths, rows, size);
  const Input d_taken = input(d_taken_in, "d_taken", {windows.rows.size(), kAny});
  if (d_taken.columns() % size) throw py::value_error("d_taken must hold whole windows.");
  const Output d_tokens = output({count, d_taken.columns() / size});
  run(d_taken.size() / 16, [&] { nn::take_windows_backward(windows, d_taken, d_tokens); });
  return d_tokens.object();
}

// The arrays that a PlanDraw views.
struct DrawInput {
  DrawInput(py::handle gaussians_in, py::handle later_in, py::handle noise_in)
      : noise(input(noise_in, "noise", {kAny, kAny})),
        gaussians(input(gaussians_in, "gaussians", {kAny, 2 * noise.columns()})),
        later(index_input(later_in, "later", {noise.rows()})) {
    if (gaussians.rows() < noise.rows()) {
      throw py::value_error("gaussians must have a row for each row of noise.");
    }
  }

  operator PlanDraw() const { return {gaussians, later, noise}; }

  Input noise, gaussians;
  Array<const std::int64_t> later;
};

py::tuple draw_plans(py::handle gaussians, py::handle later, py::handle noise) {
  const DrawInput draw(gaussians, later, noise);
  const Index batch = draw.noise.rows(), width = draw.noise.columns();
  const Output mean = output({batch, width}), sample = output({batch, width});
  const Output kl = output({batch}), deviation = output({draw.gaussians.rows(), width});
  run(deviation.size(), [&] { nn::draw_plans(draw, mean, sample, kl, deviation); });
  return py::make_tuple(mean.object(), sample.object(), kl.object(), deviation.object());
}

py::object draw_plans_backward(py::handle gaussians, py::handle later, py::handle noise,
                               py::handle deviation_in, py::handle d_mean_in,
                               py::handle d_sample_in, py::handle d_kl_in) {
  const DrawInput draw(gaussians, later, noise);
  const Index batch = draw.noise.rows(), width = draw.noise.columns();
  const Input deviation = input(deviation_in, "deviation", {draw.gaussians.rows(), width});
  const Input d_mean = input(d_mean_in, "d_mean", {batch, width});
  const Input d_sample = input(d_sample_in, "d_sample", {batch, width});
  const Input d_kl = input(d_kl_in, "d_kl", {batch});
  const Output d_gaussians = output({draw.gaussians.rows(), 2 * width});
  run(deviation.size(),
      [&] { nn::draw_plans_backward(draw, deviation, d_mean, d_sample, d_kl, d_gaussians); });
  return d_gaussians.object();
}

py::tuple plan_loss(py::handle guess_in, py::handle kl_in, py::handle change_in,
                    py::handle reward_in, py::handle has_next_in, py::handle weight_in,
                    float prediction_weight, float kl_weight, float free_bits) {
  const Input change = input(change_in, "change", {kAny, kAny});
  const Index batch = change.rows();
  const Input guess = input(guess_in, "guess", {batch, change.columns() + 1});
  const Input kl = input(kl_in, "kl", {batch}), reward = input(reward_in, "reward", {batch});
  const Input has_next = input(has_next_in, "has_next", {batch});
  const Input weight = optional_input(weight_in, "weight", {batch});
  const Output loss = output({}), d_guess = output({batch, guess.columns()});
  const Output d_kl = output({batch});
  const PlanFigures figures = run(guess.size(), [&] {
    return nn::plan_loss({guess, change, kl, reward, has_next, weight},
                         {prediction_weight, kl_weight, free_bits}, d_guess, d_kl);
  });
  *loss.data() = static_cast<float>(figures.loss);
  return py::make_tuple(loss.object(), py::make_tuple(figures.kl, figures.error), d_guess.object(),
                        d_kl.object());
}

}  // namespace

void bind_plans(py::module_& module) {
  using namespace py::literals;
  module.def("take_rows_backward", take_rows_backward, "d_taken"_a, "index"_a, "rows"_a);
  module.def("take_windows", take_windows, "tokens"_a, "memory"_a, "lengths"_a, "rows"_a, "size"_a);
  module.def("take_windows_backward", take_windows_backward, "d_taken"_a, "lengths"_a, "rows"_a,
             "size"_a, "count"_a);
  module.def("draw_plans", draw_plans, "gaussians"_a, "later"_a, "noise"_a);
  module.def("draw_plans_backward", draw_plans_backward, "gaussians"_a, "later"_a, "noise"_a,
             "deviation"_a, "d_mean"_a, "d_sample"_a, "d_kl"_a);
  module.def("plan_loss", plan_loss, "guess"_a, "kl"_a, "change"_a, "reward"_a, "has_next"_a,
             "weight"_a, "prediction_weight"_a, "kl_weight"_a, "free_bits"_a);
}

}  // namespace rlkit::nn::python
