// The Python side of a frame's surfaces, and of the consensus that they take part in.
#include "surfaces/bindings.h"

#include <pybind11/stl.h>

#include "arrays.h"
#include "consensus.h"
#include "observability.h"
#include "se3.h"
#include "surfaces/motion.h"

namespace cbknn::surfaces {
namespace {

namespace py = pybind11;
using dense::Array, dense::Matrix4, dense::Matrix6, dense::MatrixX, dense::Vector6, dense::VectorX,
    dense::view;
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;
using Pair = std::pair<float, float>;

Isometry3f pose_of(const Array& T) { return Isometry3f(view<Matrix4>(T, 4, 4).cast<float>()); }

View segmented(const Floats& texels, const Camera& camera, Pair crease, Pair jump, int least) {
  if (texels.size() != 2 * py::ssize_t(camera.pixels()))
    throw std::invalid_argument("expected two numbers for each of the camera's pixels");
  return {texels.data(), camera, {crease.first, crease.second}, {jump.first, jump.second}, least};
}

template <class Value>
VectorX of_each(const View& self, Value value) {
  return VectorX::NullaryExpr(self.members.size(), [&](Eigen::Index k) { return value(int(k)); });
}

// The covariance, as a twist in the camera frame, of a surface that errs about its own centre:
// by metres along the line of sight and across it, and by radians.
Matrix6 bias_at(const Eigen::Vector3d& centre, double along, double across, double radians) {
  Matrix4 T = Matrix4::Identity();
  T.topLeftCorner<3, 3>() =
      Eigen::Quaterniond(centre.norm() + centre.z(), -centre.y(), centre.x(), 0)
          .normalized()
          .matrix();
  T.topRightCorner<3, 1>() = centre;
  Matrix6 root;
  se3::adjoint(T.data(), root.data());
  root *= Vector6{across, across, along, radians, radians, radians}.asDiagonal();
  return root * root.transpose();
}

// See Surfaces.fit. A surface of which the keyframe shows less than a quarter has no rows.
using Flags = Eigen::Array<bool, Eigen::Dynamic, 1>;
std::tuple<MatrixX, VectorX, Eigen::VectorXi, Flags> fit(
    const View& self, const View& keyframe, const std::vector<Array>& guesses, float reach,
    const Noise& noise, float gain, const std::array<double, 4>& limits,
    const std::array<double, 3>& bias, const Array& shared_error) {
  if (guesses.empty()) throw std::invalid_argument("a fit needs a start");
  std::vector<Isometry3f> starts;
  for (const Array& guess : guesses) starts.push_back(pose_of(guess));
  const Matrix6 shared = view<Matrix6>(shared_error, 6, 6);
  const int surfaces = int(self.members.size());
  MatrixX rows(6 * surfaces, 6);
  VectorX values(6 * surfaces);
  Eigen::VectorXi counts = Eigen::VectorXi::Zero(surfaces);
  Flags changed = Flags::Zero(surfaces);
  py::gil_scoped_release unlocked;
  for (int k = 0; k < surfaces; ++k) {
    SurfaceAlignment alignment(self, k, keyframe, noise, gain);
    Isometry3f pose;
    const Sums sums = alignment.solve(starts, reach, pose);
    if (!alignment.shows(sums.compared) || !pose.matrix().allFinite()) continue;
    if ((changed[k] = alignment.looks_different(sums))) continue;
    const double z = alignment.centre.z();
    const auto seen = estimation::observability(
        sums.information.cast<double>(), sums.noise.cast<double>(), sums.scatter.cast<double>(), z,
        {limits[0], limits[1], limits[2], limits[3]});
    const Matrix6 error =
        shared + bias_at(alignment.centre.cast<double>(), bias[0] * depth_noise(noise, z),
                         bias[1] * z / self.camera.fx, bias[2]);
    const auto root = (seen.covariance + seen.rows * error * seen.rows.transpose()).eval().llt();
    if (root.info() != Eigen::Success) continue;
    const Matrix4 change = (starts[0].inverse() * pose).matrix().cast<double>();
    Vector6 twist;
    se3::log(change.data(), twist.data());
    const int first = counts.sum(), count = counts[k] = int(seen.rows.rows());
    rows.middleRows(first, count) = root.matrixL().solve(seen.rows);
    values.segment(first, count) = rows.middleRows(first, count) * twist;
  }
  return {rows.topRows(counts.sum()), values.head(counts.sum()), counts, changed};
}

MatrixX agreeing_sets(const Array& mean, const Array& covariance, const Array& jacobian,
                      const Array& values, std::vector<int> ends, std::vector<double> gates,
                      const std::vector<int>& order) {
  const Eigen::Index n = mean.size(), m = values.size();
  return consensus::Search(view<VectorX>(mean, n), view<MatrixX>(covariance, n, n),
                           view<MatrixX>(jacobian, m, n), view<VectorX>(values, m), std::move(ends),
                           std::move(gates))
      .sets(order);
}

}  // namespace

void bind(py::module_& module) {
  py::class_<View>(module, "SurfaceView")
      .def(py::init(&segmented))
      .def("labels",
           [](const View& self) {
             return py::array_t<int>({self.camera.height, self.camera.width}, self.labels.data());
           })
      .def("sizes",
           [](const View& self) {
             return of_each(self, [&](int k) { return self.members[k].size(); });
           })
      .def("extents",
           [](const View& self) { return of_each(self, [&](int k) { return self.extent(k); }); })
      .def("overlaps", [](const View& self, const View& earlier, const Array& T,
                          float reach) { return self.overlaps(earlier, pose_of(T), reach); })
      .def("fit", &fit);
  module.def("agreeing_sets", &agreeing_sets);
}

}  // namespace cbknn::surfaces
