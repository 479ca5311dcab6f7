// The small sums of estimation/ and alignment/observability.py, on the host.
#pragma once

#include <pybind11/stl.h>

#include <Eigen/LU>
#include <Eigen/SparseCore>
#include <optional>

#include "arrays.h"
#include "observability.h"
#include "se3.h"

namespace cbknn::estimation {

namespace py = pybind11;
using dense::Array, dense::Dynamic, dense::Matrix, dense::Matrix4, dense::Matrix6, dense::MatrixX,
    dense::Vector6, dense::VectorX, dense::view;

// Jacobians are mostly zeros.
using Jacobian = Eigen::SparseMatrix<double, Eigen::RowMajor>;

inline Jacobian jacobian_of(const Array& array, Eigen::Index rows, Eigen::Index columns) {
  return view<MatrixX>(array, rows, columns).sparseView();
}

// The posterior's mean and covariance, and the innovation's squared Mahalanobis distance.
inline std::tuple<VectorX, MatrixX, double> kalman_update(const Array& mean,
                                                          const Array& covariance,
                                                          const Array& jacobian, const Array& value,
                                                          const Array& noise) {
  const Eigen::Index n = mean.size(), k = value.size();
  const auto x = view<VectorX>(mean, n);
  const auto P = view<MatrixX>(covariance, n, n);
  const Jacobian H = jacobian_of(jacobian, k, n);
  const VectorX innovation = view<VectorX>(value, k) - H * x;
  const MatrixX shared = H * P;
  const Eigen::PartialPivLU<MatrixX> lu(H * shared.transpose() + view<MatrixX>(noise, k, k));
  if ((lu.matrixLU().diagonal().array() == 0).any())
    throw std::domain_error("a matrix is singular");
  const MatrixX weight = lu.inverse();
  const VectorX pull = weight * innovation;
  const MatrixX rest = P - shared.transpose() * (weight * shared);
  return {x + shared.transpose() * pull, (rest + rest.transpose()) / 2, innovation.dot(pull)};
}

inline py::tuple fields_of(const Observability& found) {
  return py::make_tuple(found.rows, found.covariance, found.directions, found.free);
}

// A C A', for a (k, n) A.
inline MatrixX transformed_covariance(const Array& transform, const Array& covariance) {
  if (transform.ndim() != 2) throw std::invalid_argument("expected one matrix");
  const Eigen::Index k = transform.shape(0), n = transform.shape(1);
  const Jacobian A = jacobian_of(transform, k, n);
  const MatrixX half = A * view<MatrixX>(covariance, n, n);
  return half * A.transpose();
}

// Rows of a time and its values, in time order: linear between them, and constant beyond.
class Series {
 public:
  explicit Series(const py::array_t<double>& rows) : rows_(rows.unchecked<2>()) {}
  py::ssize_t size() const { return rows_.shape(0); }
  double time(py::ssize_t row) const { return rows_(row, 0); }

  // The first row whose time is not `early`.
  template <class Early>
  py::ssize_t first_not(Early early) const {
    py::ssize_t low = 0;
    for (py::ssize_t high = size(); low < high;)
      if (const auto middle = (low + high) / 2; early(time(middle)))
        low = middle + 1;
      else
        high = middle;
    return low;
  }

  // `next` is the first row later than `when`.
  template <size_t kValues>
  std::array<double, kValues> at(double when, py::ssize_t next) const {
    const auto a = std::max<py::ssize_t>(next - 1, 0), b = std::min(next, size() - 1);
    const double share = time(b) > time(a) ? (when - time(a)) / (time(b) - time(a)) : 0;
    std::array<double, kValues> values;
    for (size_t k = 0; k < kValues; ++k)
      values[k] = rows_(a, k + 1) + (share ? share * (rows_(b, k + 1) - rows_(a, k + 1)) : 0);
    return values;
  }

 private:
  py::detail::unchecked_reference<double, 2> rows_;
};

inline void require_columns(const py::array& rows, int columns) {
  if (rows.ndim() != 2 || rows.shape(1) != columns)
    throw std::invalid_argument("the rows have the wrong number of columns");
}

// The turn from `start` to `end` as a pose, and the mean acceleration, by the midpoint rule. Each
// is missing if its sensor gives no numbers, and both if the samples leave a gap.
inline std::pair<std::optional<Matrix4>, std::optional<Eigen::Vector3d>> integrate_imu(
    const py::array_t<double>& samples, double start, double end, double max_gap) {
  require_columns(samples, 7);
  const Series series(samples);
  const auto first = series.first_not([=](double time) { return time <= start; });
  const auto last = series.first_not([=](double time) { return time < end; });
  const auto from = std::max<py::ssize_t>(first - 1, 0), to = std::min(last + 1, series.size());
  if (!(start <= end) || from >= to) return {};
  for (auto row = from; row <= to; ++row) {
    const double before = row == from ? start : series.time(row - 1);
    if (!((row == to ? end : series.time(row)) - before <= max_gap)) return {};
  }
  const auto plausible = [](const double* xyz) {  // which NaN is not
    return std::all_of(xyz, xyz + 3, [](double x) { return std::fabs(x) < 1e6; });
  };
  Matrix4 turn = Matrix4::Identity(), step;
  Eigen::Vector3d acceleration = Eigen::Vector3d::Zero();
  bool has_gyro = true;
  double knot = start, weights = 0;
  for (auto next = first; next <= std::max(first, last); ++next) {
    const double later = next < last ? series.time(next) : end, span = later - knot;
    const auto values = series.at<6>(later - span / 2, next);
    const double twist[6] = {0, 0, 0, values[0] * span, values[1] * span, values[2] * span};
    has_gyro &= plausible(twist + 3);
    se3::exp(twist, step.data());
    turn = turn * step;
    acceleration += (span + 1e-12) * Eigen::Vector3d(&values[3]);
    weights += span + 1e-12, knot = later;
  }
  acceleration /= weights;
  return {has_gyro ? std::optional(turn) : std::nullopt,
          plausible(acceleration.data()) ? std::optional(acceleration) : std::nullopt};
}

// For each delay, the squared differences of the `seen` rows from the `sensed` so much later. A row
// is a time and a vector.
inline VectorX delay_misfits(const py::array_t<double>& sensed, const Array& seen,
                             const std::vector<double>& delays) {
  require_columns(sensed, 4), require_columns(seen, 4);
  const Series series(sensed);
  VectorX misfits = VectorX::Zero(delays.size());
  for (size_t index = 0; series.size() && index < delays.size(); ++index) {
    py::ssize_t next = 0;
    for (const double* row = seen.data(); row < seen.data() + seen.size(); row += 4) {
      const double when = row[0] + delays[index];
      while (next < series.size() && series.time(next) <= when) ++next;
      const auto values = series.at<3>(when, next);
      for (int k = 0; k < 3; ++k) misfits[index] += std::pow(values[k] - row[k + 1], 2);
    }
  }
  return misfits;
}

inline void bind(py::module_& module) {
  module.def("kalman_update", &kalman_update);
  module.def("observability", [](const Array& information, const Array& noise, const Array& scatter,
                                 double depth, double systematic_share, double correlated_pixels,
                                 double min_signal_share, double least_scatter) {
    return fields_of(observability(
        view<Matrix6>(information), view<Matrix6>(noise), view<Matrix6>(scatter), depth,
        {systematic_share, correlated_pixels, min_signal_share, least_scatter}));
  });
  module.def("transformed_covariance", &transformed_covariance);
  module.def("integrate_imu", &integrate_imu);
  module.def("delay_misfits", &delay_misfits);
}

}  // namespace cbknn::estimation
