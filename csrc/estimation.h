// The linear algebra of estimation/kalman.py and alignment/observability.py, on the host.
#pragma once

#include "matrix.h"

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

inline void bind(py::module_& module) {
  module.def("kalman_update", &kalman_update);
  module.def("observability", &observability);
}

}  // namespace cbknn::estimation
