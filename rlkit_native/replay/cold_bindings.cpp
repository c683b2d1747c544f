#include "replay/cold_files.h"
#include "replay/glue.h"

namespace rlkit::replay {
namespace {

using namespace py::literals;

template <typename T>
std::vector<T> copy_of(py::handle given) {
  const Vector<T> vector(given);
  return {vector.values.begin(), vector.values.end()};
}

// ColdFiles, with the sizes that check the arrays that it writes to.
class ArrayFiles {
 public:
  ArrayFiles(const Group& obs, const Group& before, const Group& after, std::int64_t segment_rows)
      : layout_{columns_of(obs), columns_of(before), columns_of(after)},
        columns_(layout_.columns()),
        files_(layout_, segment_rows) {}

  void add(const py::bytes& path, Serial start, std::size_t block_rows, py::handle places,
           py::handle offsets) {
    Segment segment{path, block_rows, copy_of<std::uint16_t>(places),
                    copy_of<std::uint64_t>(offsets)};
    files_.run(0, [&](ColdFiles& files) { files.add(start, std::move(segment)); });
  }

  void drop_before(Serial serial) {
    files_.run(0, [&](ColdFiles& files) { files.drop_before(serial); });
  }

  void read_ahead(py::handle given, Serial stop, std::size_t before, std::size_t after) {
    std::vector<Serial> serials = copy_of<Serial>(given);
    files_.run(SIZE_MAX, [&](ColdFiles& files) {
      files.read_ahead(std::move(serials), stop, before, after);
    });
  }

  void fill(py::handle given_first, py::handle given_last, Serial stop,
            std::vector<py::array> columns) {
    const Vector<Serial> first(given_first), last(given_last);
    require(first.size() == last.size() && columns.size() <= columns_.size(),
            "The rows do not fit the columns.");
    std::vector<std::byte*> targets;
    targets.reserve(columns.size());
    for (py::array& column : columns) {
      const std::size_t bytes = first.size() * columns_[targets.size()].bytes;
      require(is_plain(column) && column.writeable() && column.dtype().kind() != 'O' &&
                  static_cast<std::size_t>(column.nbytes()) == bytes,
              "The rows do not fit the columns.");
      targets.push_back(static_cast<std::byte*>(column.mutable_data()));
    }
    // Any row may have to come from the disk, so the GIL is always released.
    files_.run(SIZE_MAX,
               [&](ColdFiles& files) { files.fill(first.values, last.values, stop, targets); });
  }

 private:
  Layout layout_;
  std::vector<Column> columns_;
  Shared<ColdFiles> files_;
};

}  // namespace

void bind_cold(py::module_& module) {
  module.def("load_zstd", [](const py::bytes& library) { return load_zstd(library); }, "library"_a);
  py::class_<ArrayFiles>(module, "ColdFiles", "See rlkit.kernels.replay.ColdFiles.")
      .def(py::init<const Group&, const Group&, const Group&, std::int64_t>(), "obs"_a, "before"_a,
           "after"_a, "segment_rows"_a)
      .def("add", &ArrayFiles::add, "path"_a, "start"_a, "block_rows"_a, "places"_a, "offsets"_a)
      .def("drop_before", &ArrayFiles::drop_before, "serial"_a)
      .def("read_ahead", &ArrayFiles::read_ahead, "serials"_a, "stop"_a, "before"_a, "after"_a)
      .def("fill", &ArrayFiles::fill, "first"_a, "last"_a, "stop"_a, "columns"_a);
}

}  // namespace rlkit::replay
