#include "replay/glue.h"
#include "replay/ring.h"

namespace rlkit::replay {
namespace {

using namespace py::literals;

Bytes bytes_of(const py::array& array) {
  return {static_cast<const std::byte*>(array.data()), static_cast<std::size_t>(array.nbytes())};
}

template <typename T>
const T* data_of(const py::array& array) {
  return static_cast<const T*>(array.data());
}

py::array table(std::vector<std::byte> bytes, std::size_t width) {
  Shape shape{static_cast<py::ssize_t>(bytes.size() / width), static_cast<py::ssize_t>(width)};
  return to_numpy(std::move(bytes), py::dtype::of<std::uint8_t>(), std::move(shape));
}

// A Ring, with the dtypes and shapes that turn its bytes into arrays.
class ArrayRing {
 public:
  ArrayRing(const Group& obs, const Group& before, const Group& after, std::int64_t capacity,
            std::int64_t resident)
      : ring_(Layout{columns_of(obs), columns_of(before), columns_of(after)}, capacity, resident) {
    for (const Group* group : {&obs, &before, &obs, &after}) {
      columns_.insert(columns_.end(), group->begin(), group->end());
    }
    for (const Column& column : columns_of(columns_)) row_bytes_ += column.bytes;
    ring_.run(0, [&](Ring& ring) {
      obs_bytes_ = ring.obs_bytes();
      record_bytes_ = ring.records().record_bytes();
      frame_bytes_ = ring.records().frame_bytes();
    });
  }

  Serial added() {
    return ring_.run(0, [](Ring& ring) { return ring.links().added(); });
  }

  std::int64_t size() {
    return ring_.run(0, [](Ring& ring) { return ring.links().size(); });
  }

  void add(const py::sequence& columns, py::handle reward, py::handle terminated,
           py::handle truncated, py::handle env, py::handle first) {
    const Vector<float> rewards(reward);
    const py::ssize_t count = rewards.rows();
    std::vector<py::array> arrays;
    const std::vector<const std::byte*> sources = sources_of(columns, count, arrays);
    const auto flags = [&](py::handle value) {
      return data_of<std::uint8_t>(
          arrays.emplace_back(as_rows(value, py::dtype::of<bool>(), count)));
    };
    const py::array envs = as_rows(env, py::dtype::of<std::int64_t>(), count);
    const Rows rows{rewards.size(),   sources,      rewards.values.data(),      flags(terminated),
                    flags(truncated), flags(first), data_of<std::int64_t>(envs)};
    ring_.run(rows.count * row_bytes_, [&](Ring& ring) { ring.add(rows); });
  }

  py::array draw(py::handle given) {
    const Vector<double> fractions(given);
    py::array_t<Serial> serials(fractions.rows());
    ring_.run(fractions.values.size_bytes(),
              [&, out = serials.mutable_data()](Ring& ring) { ring.draw(fractions.values, out); });
    return serials;
  }

  py::tuple gather(py::handle given, std::int64_t n_step, double gamma,
                   std::optional<std::size_t> leading) {
    const Vector<Serial> serials(given);
    py::list columns(std::min(leading.value_or(SIZE_MAX), columns_.size()));
    std::vector<std::byte*> targets;
    targets.reserve(columns_.size());
    for (const auto& [dtype, shape, depth] : std::span(columns_).first(columns.size())) {
      Shape batched(shape.size() + 1, serials.rows());
      std::ranges::copy(shape, batched.begin() + 1);
      py::array column(dtype, std::move(batched));
      columns[targets.size()] = column;
      targets.push_back(static_cast<std::byte*>(column.mutable_data()));
    }
    py::array_t<float> reward(serials.rows()), discount(serials.rows());
    py::array_t<Serial> last(serials.rows());
    float *rewards = reward.mutable_data(), *discounts = discount.mutable_data();
    ring_.run(serials.size() * row_bytes_, [&, lasts = last.mutable_data()](Ring& ring) {
      ring.gather(serials.values, n_step, gamma, targets, rewards, discounts, lasts);
    });
    return py::make_tuple(columns, reward, discount, last);
  }

  py::array links(py::handle given) {
    const Vector<Serial> serials(given);
    py::array links(link_dtype_, Shape{serials.rows()});
    ring_.run(links.nbytes(), [&, out = static_cast<Link*>(links.mutable_data())](Ring& ring) {
      ring.links().read(serials.values, out);
    });
    return links;
  }

  py::array rewards(py::handle given) {
    const Vector<Serial> serials(given);
    py::array_t<float> rewards(serials.rows());
    ring_.run(serials.size() * sizeof(Link), [&, out = rewards.mutable_data()](Ring& ring) {
      ring.links().rewards(serials.values, out);
    });
    return rewards;
  }

  py::tuple walk(py::handle given, std::int64_t before, std::int64_t after) {
    const Vector<Serial> serials(given);
    py::array_t<std::int64_t> earlier(serials.rows()), later(serials.rows());
    std::int64_t *backward = earlier.mutable_data(), *forward = later.mutable_data();
    std::vector<Serial> rows = ring_.run(serials.size() * 8 * sizeof(Link), [&](Ring& ring) {
      return ring.links().walk(serials.values, before, after, backward, forward);
    });
    const Shape shape{std::ssize(rows)};
    return py::make_tuple(to_numpy(std::move(rows), py::dtype::of<Serial>(), shape), earlier,
                          later);
  }

  py::tuple pack(py::handle given) {
    const Vector<Serial> serials(given);
    Packed packed = ring_.run(serials.size() * row_bytes_,
                              [&](Ring& ring) { return ring.records().pack(serials.values); });
    py::list pools;
    for (std::size_t p = 0; p < frame_bytes_.size(); ++p) {
      pools.append(table(std::move(packed.pools[p]), frame_bytes_[p]));
    }
    return py::make_tuple(table(std::move(packed.records), record_bytes_), pools);
  }

  py::tuple tails() {
    Tails tails = ring_.run(0, [](Ring& ring) { return ring.tails(); });
    const Shape envs{std::ssize(tails.serials)};
    return py::make_tuple(to_numpy(std::move(tails.serials), py::dtype::of<Serial>(), envs),
                          table(std::move(tails.obs), obs_bytes_));
  }

  void trim(Serial oldest, Serial resident) {
    ring_.run(0, [&](Ring& ring) { ring.trim(oldest, resident); });
  }

  void restore(py::handle given, const py::sequence& columns) {
    const Vector<Link> links(given);
    std::vector<py::array> arrays;
    std::vector<const std::byte*> sources;
    if (columns.size() > 0) sources = sources_of(columns, links.rows(), arrays);
    ring_.run(SIZE_MAX, [&](Ring& ring) { ring.restore(links.values, sources); });
  }

  void restore_tails(py::handle serials, py::handle obs) {
    const Vector<Serial> lasts(serials);
    const py::array array = as_array(obs, py::dtype::of<std::uint8_t>());
    const Bytes seen = bytes_of(array);
    Tails tails{{lasts.values.begin(), lasts.values.end()}, {seen.begin(), seen.end()}};
    ring_.run(0, [&](Ring& ring) { ring.restore_tails(std::move(tails)); });
  }

 private:
  // The bytes of `count` rows of each column, which `arrays` keeps alive.
  std::vector<const std::byte*> sources_of(const py::sequence& columns, py::ssize_t count,
                                           std::vector<py::array>& arrays) const {
    if (columns.size() != columns_.size()) {
      throw Error("A row has " + std::to_string(columns_.size()) + " columns, but got " +
                  std::to_string(columns.size()) + ".");
    }
    std::vector<const std::byte*> sources;
    arrays.reserve(columns_.size() + 4), sources.reserve(columns_.size());
    for (const auto& [dtype, shape, depth] : columns_) {
      const py::object column = columns[sources.size()];
      sources.push_back(
          data_of<std::byte>(arrays.emplace_back(as_rows(column, dtype, count, shape))));
    }
    return sources;
  }

  Shared<Ring> ring_;
  Group columns_;
  py::dtype link_dtype_ = py::dtype::of<Link>();  // looking it up takes microseconds
  std::size_t row_bytes_ = 0, obs_bytes_ = 0, record_bytes_ = 0;
  std::vector<std::size_t> frame_bytes_;
};

}  // namespace

void bind_ring(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Link, next, previous, env, reward, terminated, truncated, first);
  py::class_<ArrayRing>(module, "Ring", "See rlkit.kernels.replay.Ring.")
      .def(py::init<const Group&, const Group&, const Group&, std::int64_t, std::int64_t>(),
           "obs"_a, "before"_a, "after"_a, "capacity"_a, "resident"_a)
      .def_property_readonly("added", &ArrayRing::added)
      .def("__len__", &ArrayRing::size)
      .def("add", &ArrayRing::add, "columns"_a, "reward"_a, "terminated"_a, "truncated"_a, "env"_a,
           "first"_a)
      .def("draw", &ArrayRing::draw, "fractions"_a)
      .def("gather", &ArrayRing::gather, "serials"_a, "n_step"_a, "gamma"_a,
           "leading"_a = py::none())
      .def("links", &ArrayRing::links, "serials"_a)
      .def("rewards", &ArrayRing::rewards, "serials"_a)
      .def("walk", &ArrayRing::walk, "serials"_a, "before"_a, "after"_a)
      .def("pack", &ArrayRing::pack, "serials"_a)
      .def("tails", &ArrayRing::tails)
      .def("trim", &ArrayRing::trim, "oldest"_a, "resident"_a)
      .def("restore", &ArrayRing::restore, "links"_a, "columns"_a)
      .def("restore_tails", &ArrayRing::restore_tails, "serials"_a, "obs"_a);
}

}  // namespace rlkit::replay
