#include "replay/glue.h"
#include "replay/tiers.h"

namespace rlkit::replay {
namespace {

using namespace py::literals;

template <typename T>
py::tuple surprise_as(py::handle given, const Vector<float>& rewards, double alpha,
                      const Vector<double>& mean, double rate) {
  require(rewards.size() > 0, "There are no rows to score.");
  const py::array plans = as_rows(given, py::dtype::of<T>(), rewards.rows(), {mean.rows()});
  py::array_t<double> scores(rewards.rows()), moved(mean.rows());
  const T* values = static_cast<const T*>(plans.data());
  double *each = scores.mutable_data(), *centre = moved.mutable_data();
  {
    std::optional<py::gil_scoped_release> release;
    if (static_cast<std::size_t>(plans.nbytes()) >= kRealWork) release.emplace();
    surprise(values, rewards.values, alpha, mean.values, rate, each, centre);
  }
  return py::make_tuple(scores, moved);
}

py::tuple score(const py::array& plans, py::handle rewards, double alpha, py::handle mean,
                double rate) {
  const auto kernel =
      has_dtype(plans, py::dtype::of<float>()) ? surprise_as<float> : surprise_as<double>;
  return kernel(plans, Vector<float>(rewards), alpha, Vector<double>(mean), rate);
}

py::tuple standardise(py::handle given, std::tuple<std::int64_t, double, double> before,
                      std::int64_t horizon, double clip, double temperature) {
  const Vector<double> scores(given);
  require(scores.size() > 0, "There are no rows to score.");
  Moments moments{std::get<0>(before), std::get<1>(before), std::get<2>(before)};
  if (horizon > 0) moments = take_in(moments, scores.values, horizon);
  py::array_t<double> masses(scores.rows());
  to_masses(scores.values, moments, clip, temperature, masses.mutable_data());
  return py::make_tuple(masses, py::make_tuple(moments.count, moments.mean, moments.variance));
}

}  // namespace

void bind_scores(py::module_& module) {
  module.def("surprise", &score, "plans"_a, "rewards"_a, "alpha"_a, "mean"_a, "rate"_a);
  module.def("standardise", &standardise, "scores"_a, "moments"_a, "horizon"_a, "clip"_a,
             "temperature"_a);
}

}  // namespace rlkit::replay
