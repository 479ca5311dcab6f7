// The grid's and the scan's part of the Python module. All of it runs on the host.
#include "grid/bindings.h"

#include "grid/gaps.h"
#include "grid/symmetry.h"
#include "grid/tally.h"

namespace cbknn::grid {

// (3, N).
inline Array<float> rows_of(const std::vector<Point>& points) {
  const py::ssize_t count = points.size();
  Array<float> array({py::ssize_t(3), count});
  float* out = array.mutable_data();
  for (int row = 0; row < 3; ++row)
    for (const Point& point : points) *out++ = point[row];
  return array;
}

inline Array<uint16_t> columns_of(const Sight& sight, const Array<bool>& holes,
                                  std::array<int, 2> corner, std::array<int, 2> size) {
  if (size_t(holes.size()) != sight.kinds.size())
    throw std::invalid_argument("expected a flag for each pixel");
  Array<uint16_t> array({size[1], size[0], 2});
  Column* columns = reinterpret_cast<Column*>(array.mutable_data());
  {
    py::gil_scoped_release released;
    ColumnSurvey(sight, holes.data(), columns, corner, size);
  }
  return array;
}

void bind(py::module_& module) {
  ground::bind(module);
  using Floats = const Array<float>&;
  module.attr("GRID_LAYERS") = kLayers;
  py::class_<TrenchLimits>(module, "TrenchLimits")
      .def(py::init<std::array<float, 2>, float, float, float, float>());
  py::class_<Limits>(module, "GridLimits")
      .def(py::init<float, float, float, float, float, float, float, float, float, float,
                    std::array<float, 2>, float, float, float, int, TrenchLimits>());
  py::class_<Heights>(module, "FloorHeights")
      .def(py::init<Floats, const Array<bool>&, std::array<int, 2>, float>());
  py::class_<Sight>(module, "Sight")
      .def(py::init<Floats, Floats, Floats, const Heights&, const Limits&>())
      .def("standing",
           [](const Sight& sight, float reach) { return rows_of(sight.standing(reach)); })
      .def("returns", [](const Sight& sight, int stride) { return rows_of(sight.returns(stride)); })
      .def("find_gaps", [](Sight& sight) { return rows_of(GapFinder(sight).edges); })
      .def("columns", &columns_of);
  py::class_<Scores>(module, "GridScores").def(py::init<int, int, int, int, int>());
  py::class_<Tally>(module, "Tally")
      .def(py::init<const Tally::Box&, const Scores&>())
      .def("add", &Tally::add)
      .def("states", &Tally::states);
  py::class_<MatchLimits>(module, "MatchLimits")
      .def(py::init<int, float, std::array<float, 2>, std::array<float, 2>, std::array<float, 2>,
                    float, float, float, float, float, float, float>());
  py::class_<Picture, std::shared_ptr<Picture>>(module, "Picture")
      .def(py::init<Floats, const Array<uint8_t>&, std::array<float, 4>, const MatchLimits&>());
  py::class_<Symmetry>(module, "Symmetry")
      .def(py::init<std::vector<std::shared_ptr<Picture>>, Floats, const MatchLimits&>())
      .def("walls", &Symmetry::walls)
      .def("scores", &Symmetry::scores)
      .def("comparisons", &Symmetry::comparisons);
}

}  // namespace cbknn::grid
