#include "replay/glue.h"
#include "replay/sum_tree.h"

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

void update(Tree& tree, py::handle given_serials, py::handle given_masses) {
  const Vector<Serial> serials(given_serials);
  const Vector<double> masses(given_masses);
  tree.run(serials.size() * kPathBytes,
           [&](SumTree& self) { self.update(serials.values, masses.values); });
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
      .def("update", &update, "serials"_a, "masses"_a)
      .def("masses", &masses, "start"_a, "stop"_a)
      .def("draw", &draw, "fractions"_a, "floor"_a = 0.0);
}

}  // namespace rlkit::replay
