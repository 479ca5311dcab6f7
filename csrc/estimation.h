// The small sums of estimation/ and alignment/observability.py, on the host.
#pragma once

#include <pybind11/stl.h>

#include <optional>

#include "matrix.h"
#include "se3.h"

namespace cbknn::estimation {

namespace py = pybind11;
using dense::Array;
using dense::Matrix;

// The posterior's mean and covariance, and the innovation's squared Mahalanobis distance.
inline py::tuple kalman_update(const Array& mean, const Array& covariance, const Array& jacobian,
                               const Array& value, const Array& noise) {
  const int n = int(mean.size()), k = int(value.size());
  const Matrix x(mean, n, 1), P(covariance, n, n), H(jacobian, k, n);
  const Matrix innovation = Matrix(value, k, 1) - H * x, shared = H * P;
  const Matrix across = shared.transposed();
  const Matrix weight = inverse(H * across + Matrix(noise, k, k)), pull = weight * innovation;
  const Matrix rest = P - across * (weight * shared);
  const Matrix even = Matrix::of(n, n, [&](int i, int j) { return (rest(i, j) + rest(j, i)) / 2; });
  return py::make_tuple((x + across * pull).flat(), even.array(),
                        (innovation.transposed() * pull)(0, 0));
}

// The fields of an Observability. The generalised eigenvalues of signal against total are each
// direction's share of real shape and texture. The covariance is the sandwich estimator's, over the
// signal alone.
inline py::tuple observability(const Array& information, const Array& noise, const Array& scatter,
                               double depth, double systematic_share, double correlated_pixels,
                               double min_signal_share, double least_scatter) {
  // A turn moves the scene by its angle times its depth, which makes the units comparable.
  const double scale[6] = {1, 1, 1, 1 / depth, 1 / depth, 1 / depth};
  const Matrix total(information, 6, 6);
  const dense::Eigen axes(
      Matrix::of(6, 6, [&](int i, int j) { return total(i, j) * scale[i] * scale[j]; }));
  const double floor = std::fabs(systematic_share * axes.values[5] + correlated_pixels);
  const auto length = [&](int j) { return std::sqrt(std::fmax(axes.values[j], 0) + floor); };
  const Matrix whitening =
      Matrix::of(6, 6, [&](int i, int j) { return scale[i] * axes.vectors(i, j) / length(j); });
  const dense::Eigen shares(whitening.transposed() * (total - Matrix(noise, 6, 6)) * whitening);
  const int firm = int(std::count_if(shares.values.begin(), shares.values.end(),
                                     [=](double share) { return share > min_signal_share; }));
  const int loose = 6 - firm;

  const Matrix turn = shares.vectors.some_columns(loose, firm), measured = whitening * turn;
  const Matrix rows = turn.transposed() * Matrix::of(6, 6, [&](int j, int i) {
                        return axes.vectors(i, j) * length(j) / scale[i];
                      });
  const Matrix pulls = measured.transposed() * Matrix(scatter, 6, 6) * measured;
  const auto share = [&](int j) { return std::fmin(shares.values[loose + j], 1); };
  const Matrix covariance = Matrix::of(firm, firm, [&](int i, int j) {
    return correlated_pixels * (pulls(i, j) + (i == j) * least_scatter) / (share(i) * share(j));
  });
  Matrix free = whitening * shares.vectors.some_columns(0, loose);
  for (int j = 0; j < loose; ++j) {
    double squared = 0;
    for (int i = 0; i < 6; ++i) squared += std::pow(free(i, j) / scale[i], 2);
    for (int i = 0; i < 6; ++i) free(i, j) /= std::sqrt(squared);
  }
  return py::make_tuple(rows.array(), covariance.array(), measured.array(), free.array());
}

// A C A', for a (k, n) A.
inline Array transformed_covariance(const Array& transform, const Array& covariance) {
  if (transform.ndim() != 2) throw std::invalid_argument("expected one matrix");
  const int k = int(transform.shape(0)), n = int(transform.shape(1));
  const Matrix A(transform, k, n);
  return (A * (A * Matrix(covariance, n, n)).transposed()).transposed().array();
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
inline std::pair<std::optional<Array>, std::optional<Array>> integrate_imu(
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
  Matrix turn = Matrix::identity(4), step(4, 4), acceleration(3, 1);
  bool has_gyro = true;
  double knot = start, weights = 0;
  for (auto next = first; next <= std::max(first, last); ++next) {
    const double later = next < last ? series.time(next) : end, span = later - knot;
    const auto values = series.at<6>(later - span / 2, next);
    const double twist[6] = {0, 0, 0, values[0] * span, values[1] * span, values[2] * span};
    has_gyro &= plausible(twist + 3);
    se3::exp(twist, step.values.data());
    turn = turn * step;
    for (int k = 0; k < 3; ++k) acceleration.values[k] += (span + 1e-12) * values[3 + k];
    weights += span + 1e-12, knot = later;
  }
  for (double& part : acceleration.values) part /= weights;
  return {
      has_gyro ? std::optional(turn.array()) : std::nullopt,
      plausible(acceleration.values.data()) ? std::optional(acceleration.flat()) : std::nullopt};
}

// For each delay, the squared differences of the `seen` rows from the `sensed` so much later. A row
// is a time and a vector.
inline Array delay_misfits(const py::array_t<double>& sensed, const Array& seen,
                           const std::vector<double>& delays) {
  require_columns(sensed, 4), require_columns(seen, 4);
  const Series series(sensed);
  Matrix misfits(int(delays.size()), 1);
  for (size_t index = 0; series.size() && index < delays.size(); ++index) {
    py::ssize_t next = 0;
    for (const double* row = seen.data(); row < seen.data() + seen.size(); row += 4) {
      const double when = row[0] + delays[index];
      while (next < series.size() && series.time(next) <= when) ++next;
      const auto values = series.at<3>(when, next);
      for (int k = 0; k < 3; ++k) misfits.values[index] += std::pow(values[k] - row[k + 1], 2);
    }
  }
  return misfits.flat();
}

inline void bind(py::module_& module) {
  module.def("kalman_update", &kalman_update);
  module.def("observability", &observability);
  module.def("transformed_covariance", &transformed_covariance);
  module.def("integrate_imu", &integrate_imu);
  module.def("delay_misfits", &delay_misfits);
}

}  // namespace cbknn::estimation
