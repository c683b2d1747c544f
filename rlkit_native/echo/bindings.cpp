// The submodule rlkit_native.echo. stubs/echo.pyi describes it.
#include <algorithm>

#include "echo/bandwidth.h"
#include "echo/radix_tree.h"
#include "echo/surprise.h"
#include "nn/python/arrays.h"

namespace rlkit::echo {
namespace {

namespace py = pybind11;
using nn::Index;
using nn::python::double_input, nn::python::index_input, nn::python::kAny, nn::python::run;
using RealInput = nn::python::Array<const double>;

template <class T>
nn::python::Array<T> output(Index size) {
  return nn::python::Array<T>(py::array_t<T>(size));
}

RealInput filled_input(py::handle value, const char* name) {
  RealInput array = double_input(value, name, {kAny});
  if (array.size() == 0) throw py::value_error(std::string(name) + " is empty.");
  return array;
}

py::object py_pairs(py::handle length_in, py::handle reused_in) {
  const auto length = index_input(length_in, "length", {kAny});
  const auto reused = index_input(reused_in, "reused", {length.size()});
  const auto pairs = output<std::int64_t>(length.size());
  run(length.size() / 8, [&] { attended_pairs(length, reused, pairs); });
  return pairs.object();
}

py::object py_priorities(py::handle reward_in, py::handle cost_in, py::handle wait_in, double eps) {
  const RealInput reward = double_input(reward_in, "reward", {kAny});
  const RealInput cost = double_input(cost_in, "cost", {reward.size()});
  const RealInput wait = double_input(wait_in, "wait", {reward.size()});
  const auto priority = output<double>(reward.size());
  run(reward.size() / 8, [&] { priorities(reward, cost, wait, eps, priority); });
  return priority.object();
}

py::tuple py_totals(py::handle reward_in, py::handle rollout_in, py::handle learner_in) {
  const RealInput reward = double_input(reward_in, "reward", {kAny});
  const RealInput rollout = double_input(rollout_in, "rollout", {kAny});
  const RealInput learner = double_input(learner_in, "learner", {kAny});
  const Index size = reward.size() + rollout.size() + learner.size();
  const Totals sums = run(size / 8, [&] { return totals(reward, rollout, learner); });
  return py::make_tuple(sums.gain, sums.cost);
}

py::object py_average(py::handle plans_in, py::handle mean_in, double decay) {
  const RealInput start = filled_input(mean_in, "mean");
  const RealInput plans = double_input(plans_in, "plans", {kAny, start.size()});
  const auto mean = output<double>(start.size());
  std::copy_n(start.data(), start.size(), mean.data());
  run(plans.size() / 8, [&] { moving_average(plans, decay, mean); });
  return mean.object();
}

py::object py_surprise(py::handle plans_in, py::handle mean_in, py::handle reward_in,
                       double alpha) {
  const RealInput mean = filled_input(mean_in, "mean");
  const RealInput plans = double_input(plans_in, "plans", {kAny, mean.size()});
  const RealInput reward = double_input(reward_in, "reward", {plans.rows()});
  const auto score = output<double>(plans.rows());
  run(plans.size() / 8, [&] { surprise(plans, mean, reward, alpha, score); });
  return score.object();
}

py::tuple py_sample(py::handle score_in, py::handle fraction_in, double temperature, double beta) {
  const RealInput score = filled_input(score_in, "score");
  const RealInput fraction = double_input(fraction_in, "fraction", {kAny});
  const auto index = output<std::int64_t>(fraction.size());
  const auto weight = output<double>(fraction.size());
  run(score.size() + fraction.size(),
      [&] { softmax_sample(score, fraction, temperature, beta, index, weight); });
  return py::make_tuple(index.object(), weight.object());
}

auto tokens_input(py::handle tokens) { return index_input(tokens, "tokens", {kAny}); }

py::object as_array(const RadixTree::Run& values) {
  return py::array_t<std::int64_t>(std::ssize(values), values.data());
}

// Its calls keep the GIL, which lets threads share a tree.
void bind_tree(py::module_& module) {
  using namespace py::literals;
  const auto match = [](const RadixTree& tree, py::handle tokens) {
    return tree.match(tokens_input(tokens));
  };
  const auto slots = [](const RadixTree& tree, py::handle tokens) {
    return as_array(tree.slots(tokens_input(tokens)));
  };
  const auto insert = [](RadixTree& tree, py::handle tokens_in, py::handle slots_in) {
    const auto tokens = tokens_input(tokens_in);
    return tree.insert(tokens, index_input(slots_in, "slots", {tokens.size()}));
  };
  const auto remove = [](RadixTree& tree, py::handle tokens) -> py::object {
    const auto freed = tree.remove(tokens_input(tokens));
    return freed ? as_array(*freed) : py::none();
  };
  py::class_<RadixTree>(module, "RadixTree")
      .def(py::init<>())
      .def("size", &RadixTree::size)
      .def("match", match, "tokens"_a)
      .def("slots", slots, "tokens"_a)
      .def("insert", insert, "tokens"_a, "slots"_a)
      .def("remove", remove, "tokens"_a);
}

void bind_functions(py::module_& module) {
  using namespace py::literals;
  module.def("attended_pairs", py_pairs, "length"_a, "reused"_a);
  module.def("priorities", py_priorities, "reward"_a, "cost"_a, "wait"_a, "eps"_a);
  module.def("totals", py_totals, "reward"_a, "rollout"_a, "learner"_a);
  module.def("moving_average", py_average, "plans"_a, "mean"_a, "decay"_a);
  module.def("surprise", py_surprise, "plans"_a, "mean"_a, "reward"_a, "alpha"_a);
  module.def("softmax_sample", py_sample, "score"_a, "fraction"_a, "temperature"_a, "beta"_a);
}

}  // namespace
}  // namespace rlkit::echo

namespace rlkit {

void bind_echo(pybind11::module_ module) {
  echo::bind_functions(module);
  echo::bind_tree(module);
}

}  // namespace rlkit
