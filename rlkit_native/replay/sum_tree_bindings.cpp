#include "replay/glue.h"
#include "replay/tiers.h"

namespace rlkit::replay {
namespace {

using namespace py::literals;
using Tree = Shared<SumTree>;

constexpr std::size_t kPathBytes = 256;  // roughly what one walk between leaf and root reads

template <auto kGetter>
auto get(Tree& tree) {
  return tree.run(0, [](SumTree& self) { return (self.*kGetter)(); });
}

double squares(Tree& tree) {
  return tree.run(get<&SumTree::size>(tree) * sizeof(double),
                  [](SumTree& self) { return self.squares(); });
}

void append(Tree& tree, std::int64_t count, double mass) {
  tree.run(count * sizeof(double), [&](SumTree& self) { self.append(count, mass); });
}

void extend(Tree& tree, py::handle given) {
  const Vector<double> masses(given);
  tree.run(masses.values.size_bytes(), [&](SumTree& self) { self.extend(masses.values); });
}

std::size_t update(Tree& tree, py::handle given_serials, py::handle given_masses, bool skip_newer) {
  const Vector<Serial> serials(given_serials);
  const Vector<double> masses(given_masses);
  return tree.run(serials.size() * kPathBytes, [&](SumTree& self) {
    return self.update(serials.values, masses.values, skip_newer);
  });
}

void drop_before(Tree& tree, Serial serial) {
  tree.run(0, [&](SumTree& self) { self.drop_before(serial); });
}

py::array masses(Tree& tree, Serial start, Serial stop) {
  const std::size_t count = static_cast<std::size_t>(stop) - static_cast<std::size_t>(start);
  std::vector<double> values =
      tree.run(count * sizeof(double), [&](SumTree& self) { return self.masses(start, stop); });
  return to_numpy(std::move(values), py::dtype::of<double>(), {stop - start});
}

py::tuple draw(Tree& tree, py::handle given, double floor) {
  const Vector<double> fractions(given);
  py::array_t<Serial> serials(fractions.rows());
  py::array_t<double> probabilities(fractions.rows());
  Serial* rows = serials.mutable_data();
  double* chances = probabilities.mutable_data();
  tree.run(fractions.size() * kPathBytes,
           [&](SumTree& self) { self.draw(fractions.values, floor, rows, chances); });
  return py::make_tuple(serials, probabilities);
}

py::object mix(Tree& hot, py::handle given, double floor, double share, double beta,
               py::handle cold_serials, py::handle cold_probabilities, std::size_t at,
               Serial oldest, double least, double kept) {
  const Vector<double> fractions(given), probabilities(cold_probabilities);
  const Vector<Serial> drawn(cold_serials);
  py::array_t<Serial> serials(fractions.rows());
  py::array_t<float> weights(fractions.rows());
  Serial* rows = serials.mutable_data();
  float* out = weights.mutable_data();
  ColdDraws cold{drawn.values, probabilities.values, at, oldest, least, kept};
  const std::int64_t taken = hot.run(fractions.size() * kPathBytes, [&](SumTree& self) {
    return mix_tiers(self, fractions.values, floor, share, beta, cold, rows, out);
  });
  if (taken < 0) return py::none();
  return py::make_tuple(serials, weights, taken, cold.at);
}

}  // namespace

void bind_sum_tree(py::module_& module) {
  py::class_<Tree>(module, "SumTree", "See rlkit.kernels.replay.SumTree.")
      .def(py::init<std::int64_t, Serial>(), "capacity"_a, "start"_a = 0)
      .def_property_readonly("added", &get<&SumTree::added>)
      .def("__len__", &get<&SumTree::size>)
      .def("total", &get<&SumTree::total>)
      .def("least", &get<&SumTree::least>)
      .def("squares", &squares)
      .def("append", &append, "count"_a, "mass"_a)
      .def("extend", &extend, "masses"_a)
      .def("update", &update, "serials"_a, "masses"_a, "skip_newer"_a = false)
      .def("drop_before", &drop_before, "serial"_a)
      .def("masses", &masses, "start"_a, "stop"_a)
      .def("draw", &draw, "fractions"_a, "floor"_a = 0.0);
  module.def("mix", &mix, "hot"_a, "fractions"_a, "floor"_a, "share"_a, "beta"_a, "serials"_a,
             "probabilities"_a, "at"_a, "oldest"_a, "least"_a, "kept"_a);
}

}  // namespace rlkit::replay
