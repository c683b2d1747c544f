// The bindings for acting and for scoring actions.
#include "nn/continuous.h"
#include "nn/discrete.h"
#include "nn/normalize.h"
#include "nn/python/arrays.h"

namespace rlkit::nn::python {
namespace {

py::tuple both(const Output& first, const Output& second) {
  return py::make_tuple(first.object(), second.object());
}

Input squashed_params(py::handle value) {
  Input params = input(value, "params", {kAny, kAny});
  if (params.columns() % 2) {
    throw py::value_error("params has " + std::to_string(params.columns()) +
                          " columns, but must have a mean and a log std for each dimension.");
  }
  return params;
}

py::object normalize(py::handle x_in, py::handle mean_in, py::handle scale_in, float clip) {
  const Input x = input(x_in, "x", {kAny, kAny});
  const Input mean = input(mean_in, "mean", {x.columns()});
  const Input scale = input(scale_in, "scale", {x.columns()});
  const Output out = output({x.rows(), x.columns()});
  run(x.size() / 16, [&] { nn::normalize(x, mean, scale, clip, out); });
  return out.object();
}

py::tuple categorical_act(py::handle logits_in, py::handle uniform_in, py::handle mask_in) {
  const Input logits = choices_input(logits_in, "logits");
  const Input uniform = optional_input(uniform_in, "uniform", {logits.rows(), 1});
  const MaskInput mask(mask_in, logits);
  const Output action = output({logits.rows(), 1}), log_prob = output({logits.rows()});
  run(logits.size(), [&] { nn::categorical_act(logits, uniform, mask, action, log_prob); });
  return both(action, log_prob);
}

py::tuple epsilon_greedy_act(py::handle q_in, py::handle uniform_in, py::handle mask_in,
                             double epsilon) {
  const Input q = choices_input(q_in, "q");
  const Input uniform = optional_input(uniform_in, "uniform", {q.rows(), 2});
  const MaskInput mask(mask_in, q);
  const Output action = output({q.rows(), 1}), log_prob = output({q.rows()});
  run(q.size(), [&] { nn::epsilon_greedy_act(q, uniform, mask, epsilon, action, log_prob); });
  return both(action, log_prob);
}

py::tuple categorical_score(py::handle logits_in, py::handle action_in, py::handle mask_in) {
  const Input logits = choices_input(logits_in, "logits");
  const Input action = input(action_in, "action", {logits.rows(), 1});
  const MaskInput mask(mask_in, logits);
  const Output log_prob = output({logits.rows()}), entropy = output({logits.rows()});
  run(logits.size(), [&] { nn::categorical_score(logits, action, mask, log_prob, entropy); });
  return both(log_prob, entropy);
}

py::object categorical_score_backward(py::handle logits_in, py::handle action_in,
                                      py::handle mask_in, py::handle d_log_prob_in,
                                      py::handle d_entropy_in) {
  const Input logits = choices_input(logits_in, "logits");
  const Input action = input(action_in, "action", {logits.rows(), 1});
  const MaskInput mask(mask_in, logits);
  const Input d_log_prob = input(d_log_prob_in, "d_log_prob", {logits.rows()});
  const Input d_entropy = input(d_entropy_in, "d_entropy", {logits.rows()});
  const Output d_logits = output({logits.rows(), logits.columns()});
  run(logits.size(), [&] {
    nn::categorical_score_backward(logits, action, mask, d_log_prob, d_entropy, d_logits);
  });
  return d_logits.object();
}

py::tuple gaussian_act(py::handle mean_in, py::handle log_std_in, py::handle noise_in) {
  const Input mean = input(mean_in, "mean", {kAny, kAny});
  const Input log_std = input(log_std_in, "log_std", {mean.columns()});
  const Input noise = optional_input(noise_in, "noise", {mean.rows(), mean.columns()});
  const Output action = output({mean.rows(), mean.columns()}), log_prob = output({mean.rows()});
  run(mean.size(), [&] { nn::gaussian_act(mean, log_std, noise, action, log_prob); });
  return both(action, log_prob);
}

py::tuple gaussian_score(py::handle mean_in, py::handle log_std_in, py::handle action_in) {
  const Input mean = input(mean_in, "mean", {kAny, kAny});
  const Input log_std = input(log_std_in, "log_std", {mean.columns()});
  const Input action = input(action_in, "action", {mean.rows(), mean.columns()});
  const Output log_prob = output({mean.rows()}), entropy = output({mean.rows()});
  run(mean.size(), [&] { nn::gaussian_score(mean, log_std, action, log_prob, entropy); });
  return both(log_prob, entropy);
}

py::tuple gaussian_score_backward(py::handle mean_in, py::handle log_std_in, py::handle action_in,
                                  py::handle d_log_prob_in, py::handle d_entropy_in) {
  const Input mean = input(mean_in, "mean", {kAny, kAny});
  const Input log_std = input(log_std_in, "log_std", {mean.columns()});
  const Input action = input(action_in, "action", {mean.rows(), mean.columns()});
  const Input d_log_prob = input(d_log_prob_in, "d_log_prob", {mean.rows()});
  const Input d_entropy = input(d_entropy_in, "d_entropy", {mean.rows()});
  const Output d_mean = output({mean.rows(), mean.columns()}), d_log_std = output({mean.columns()});
  run(mean.size(), [&] {
    nn::gaussian_score_backward(mean, log_std, action, d_log_prob, d_entropy, d_mean, d_log_std);
  });
  return both(d_mean, d_log_std);
}

py::tuple squashed_act(py::handle params_in, py::handle noise_in) {
  const Input params = squashed_params(params_in);
  const Index batch = params.rows(), width = params.columns() / 2;
  const Input noise = optional_input(noise_in, "noise", {batch, width});
  const Output action = output({batch, width}), log_prob = output({batch});
  run(params.size(), [&] { nn::squashed_act(params, noise, action, log_prob); });
  return both(action, log_prob);
}

py::object squashed_act_backward(py::handle params_in, py::handle noise_in, py::handle d_action_in,
                                 py::handle d_log_prob_in) {
  const Input params = squashed_params(params_in);
  const Index batch = params.rows(), width = params.columns() / 2;
  const Input noise = input(noise_in, "noise", {batch, width});
  const Input d_action = input(d_action_in, "d_action", {batch, width});
  const Input d_log_prob = input(d_log_prob_in, "d_log_prob", {batch});
  const Output d_params = output({batch, params.columns()});
  run(params.size(),
      [&] { nn::squashed_act_backward(params, noise, d_action, d_log_prob, d_params); });
  return d_params.object();
}

}  // namespace

void bind_distributions(py::module_& module) {
  using namespace py::literals;
  module.def("normalize", normalize, "x"_a, "mean"_a, "scale"_a, "clip"_a);
  module.def("categorical_act", categorical_act, "logits"_a, "uniform"_a, "mask"_a);
  module.def("epsilon_greedy_act", epsilon_greedy_act, "q"_a, "uniform"_a, "mask"_a, "epsilon"_a);
  module.def("categorical_score", categorical_score, "logits"_a, "action"_a, "mask"_a);
  module.def("categorical_score_backward", categorical_score_backward, "logits"_a, "action"_a,
             "mask"_a, "d_log_prob"_a, "d_entropy"_a);
  module.def("gaussian_act", gaussian_act, "mean"_a, "log_std"_a, "noise"_a);
  module.def("gaussian_score", gaussian_score, "mean"_a, "log_std"_a, "action"_a);
  module.def("gaussian_score_backward", gaussian_score_backward, "mean"_a, "log_std"_a, "action"_a,
             "d_log_prob"_a, "d_entropy"_a);
  module.def("squashed_act", squashed_act, "params"_a, "noise"_a);
  module.def("squashed_act_backward", squashed_act_backward, "params"_a, "noise"_a, "d_action"_a,
             "d_log_prob"_a);
}

}  // namespace rlkit::nn::python
