// The bindings of the losses, the optimiser and the return estimators.
#include "nn/losses.h"
#include "nn/optim.h"
#include "nn/python/arrays.h"
#include "nn/returns.h"

namespace rlkit::nn::python {
namespace {

py::object scalar_array(double value) {
  const Output array = output({});
  *array.data() = static_cast<float>(value);
  return array.object();
}

py::tuple ppo_loss(py::handle log_prob_in, py::handle entropy_in, py::handle value_in,
                   py::handle old_log_prob_in, py::handle advantage_in, py::handle returns_in,
                   double clip_range, double vf_coef, double ent_coef, bool normalize_advantage,
                   py::handle weight_in, py::handle policy_weight_in) {
  const Input log_prob = input(log_prob_in, "log_prob", {kAny});
  const Index batch = log_prob.rows();
  const Input entropy = input(entropy_in, "entropy", {batch});
  const Input value = input(value_in, "value", {batch, 1});
  const Input old_log_prob = input(old_log_prob_in, "old_log_prob", {batch});
  const Input advantage = input(advantage_in, "advantage", {batch});
  const Input returns = input(returns_in, "returns", {batch});
  const Input weight = optional_input(weight_in, "weight", {batch});
  const Input policy_weight = optional_input(policy_weight_in, "policy_weight", {batch});
  const Output d_log_prob = output({batch}), d_entropy = output({batch});
  const Output d_value = output({batch, 1});
  const PpoFigures figures = run(batch, [&] {
    return nn::ppo_loss(
        {log_prob, entropy, value, old_log_prob, advantage, returns, weight, policy_weight},
        {clip_range, vf_coef, ent_coef, normalize_advantage}, {d_log_prob, d_entropy, d_value});
  });
  return py::make_tuple(scalar_array(figures.loss),
                        py::make_tuple(figures.policy_loss, figures.value_loss, figures.entropy,
                                       figures.approx_kl, figures.clip_fraction),
                        d_log_prob.object(), d_entropy.object(), d_value.object());
}

py::object q_target(py::handle next_q_in, py::handle chooser_in, py::handle mask_in,
                    py::handle reward_in, py::handle discount_in) {
  const Input next_q = choices_input(next_q_in, "next_q");
  const Input chooser = input(chooser_in, "chooser", {next_q.rows(), next_q.columns()});
  const MaskInput mask(mask_in, next_q);
  const Input reward = input(reward_in, "reward", {next_q.rows()});
  const Input discount = input(discount_in, "discount", {next_q.rows()});
  const Output target = output({next_q.rows()});
  run(next_q.size(), [&] { nn::q_target(next_q, chooser, mask, reward, discount, target); });
  return target.object();
}

py::tuple td_loss(py::handle q_in, py::handle action_in, py::handle target_in, py::handle weight_in,
                  float huber) {
  const Input q = choices_input(q_in, "q");
  const Input action = optional_input(action_in, "action", {q.rows(), 1});
  const Input target = input(target_in, "target", {q.rows()});
  const Input weight = input(weight_in, "weight", {q.rows()});
  if (!(huber >= 0)) throw py::value_error("huber must not be negative.");
  const Output error = output({q.rows()}), d_q = output({q.rows(), q.columns()});
  const double loss =
      run(q.size(), [&] { return nn::td_loss(q, action, target, weight, huber, error, d_q); });
  return py::make_tuple(scalar_array(loss), error.object(), d_q.object());
}

double adam_step(py::handle params_in, py::handle grads_in, py::handle mean_in,
                 py::handle square_in, std::int64_t step, double lr, double beta1, double beta2,
                 double eps, double max_norm) {
  const Output params = in_place(params_in, "params", {kAny});
  const Output grads = in_place(grads_in, "grads", {params.size()});
  const Output mean = in_place(mean_in, "mean", {params.size()});
  const Output square = in_place(square_in, "square", {params.size()});
  if (step < 1) throw py::value_error("step is " + std::to_string(step) + ", but counts from 1.");
  if (!(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1)) {
    throw py::value_error("beta1 and beta2 must be at least 0 and below 1.");
  }
  if (!(max_norm >= 0)) throw py::value_error("max_norm must not be negative.");
  return run(params.size() / 16, [&] {
    return nn::adam_step(params, grads, mean, square, step, {lr, beta1, beta2, eps, max_norm});
  });
}

void polyak(py::handle target_in, py::handle source_in, float tau) {
  const Output target = in_place(target_in, "target", {kAny});
  const Input source = input(source_in, "source", {target.size()});
  run(target.size() / 64, [&] { nn::polyak(target, source, tau); });
}

// The arrays that a Steps views.
struct StepsInput {
  StepsInput(py::handle reward_in, py::handle value_in, py::handle next_value_in,
             py::handle terminated_in, py::handle successor_in)
      : reward(input(reward_in, "reward", {kAny})),
        value(input(value_in, "value", {size()})),
        next_value(input(next_value_in, "next_value", {size()})),
        terminated(bool_input(terminated_in, "terminated", {size()})),
        successor(index_input(successor_in, "successor", {size()})) {}

  Index size() const { return reward.size(); }
  operator Steps() const { return {reward, value, next_value, terminated, successor}; }

  Input reward, value, next_value;
  Array<const std::uint8_t> terminated;
  Array<const std::int64_t> successor;
};

py::object gae(py::handle reward, py::handle value, py::handle next_value, py::handle terminated,
               py::handle successor, double gamma, double lambda) {
  const StepsInput steps(reward, value, next_value, terminated, successor);
  const Output advantage = output({steps.size()});
  run(steps.size(), [&] { nn::gae(steps, gamma, lambda, advantage); });
  return advantage.object();
}

py::tuple vtrace(py::handle reward, py::handle value, py::handle next_value, py::handle terminated,
                 py::handle successor, py::handle log_ratio_in, double gamma, double lambda,
                 double rho_clip, double c_clip) {
  const StepsInput steps(reward, value, next_value, terminated, successor);
  const Input log_ratio = input(log_ratio_in, "log_ratio", {steps.size()});
  const Output advantage = output({steps.size()}), target = output({steps.size()});
  run(steps.size(),
      [&] { nn::vtrace(steps, log_ratio, {gamma, lambda, rho_clip, c_clip}, advantage, target); });
  return py::make_tuple(advantage.object(), target.object());
}

}  // namespace

void bind_learning(py::module_& module) {
  using namespace py::literals;
  module.def("ppo_loss", ppo_loss, "log_prob"_a, "entropy"_a, "value"_a, "old_log_prob"_a,
             "advantage"_a, "returns"_a, "clip_range"_a, "vf_coef"_a, "ent_coef"_a,
             "normalize_advantage"_a, "weight"_a = py::none(), "policy_weight"_a = py::none());
  module.def("q_target", q_target, "next_q"_a, "chooser"_a, "mask"_a, "reward"_a, "discount"_a);
  module.def("td_loss", td_loss, "q"_a, "action"_a, "target"_a, "weight"_a, "huber"_a);
  module.def("adam_step", adam_step, "params"_a, "grads"_a, "mean"_a, "square"_a, "step"_a, "lr"_a,
             "beta1"_a, "beta2"_a, "eps"_a, "max_norm"_a);
  module.def("polyak", polyak, "target"_a, "source"_a, "tau"_a);
  module.def("gae", gae, "reward"_a, "value"_a, "next_value"_a, "terminated"_a, "successor"_a,
             "gamma"_a, "lam"_a);
  module.def("vtrace", vtrace, "reward"_a, "value"_a, "next_value"_a, "terminated"_a, "successor"_a,
             "log_ratio"_a, "gamma"_a, "lam"_a, "rho_clip"_a, "c_clip"_a);
}

}  // namespace rlkit::nn::python
