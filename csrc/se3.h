// SE(3) for geometry/se3.py. A frame takes dozens of these on single poses, where NumPy's overhead
// is a hundred times the arithmetic. Poses are row-major 4x4; twists are translation, then
// rotation.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <vector>

namespace cbknn::se3 {

using Vector = std::array<double, 3>;

inline Vector cross(const Vector& a, const Vector& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

// (I + first K + second K²) v, where K is the cross product with w.
inline Vector series(const Vector& w, double first, double second, const Vector& v) {
  const Vector once = cross(w, v), twice = cross(w, once);
  Vector result;
  for (int i = 0; i < 3; ++i) result[i] = v[i] + first * once[i] + second * twice[i];
  return result;
}

inline void exp(const double* twist, double* T) {
  const Vector w{twist[3], twist[4], twist[5]};
  const double angle = std::fmax(std::hypot(w[0], w[1], w[2]), 1e-8);
  const double sine = std::sin(angle) / angle, half = std::sin(angle / 2) / angle;
  const double third = angle < 1e-3 ? 1 / 6.0 : (1 - sine) / (angle * angle);
  for (int j = 0; j < 4; ++j) {
    const Vector axis{double(j == 0), double(j == 1), double(j == 2)};
    const Vector column = j < 3 ? series(w, sine, 2 * half * half, axis)
                                : series(w, 2 * half * half, third, {twist[0], twist[1], twist[2]});
    for (int i = 0; i < 3; ++i) T[4 * i + j] = column[i];
    T[12 + j] = j == 3;
  }
}

// By the quaternion, from its largest part (Shepperd), which stays exact near half a turn.
inline void log(const double* T, double* twist) {
  const auto R = [T](int i, int j) { return T[4 * (i % 3) + j % 3]; };
  const double trace = R(0, 0) + R(1, 1) + R(2, 2);
  const int k = R(0, 0) > std::fmax(R(1, 1), R(2, 2)) ? 0 : R(1, 1) > R(2, 2) ? 1 : 2;
  Vector w{R(2, 1) - R(1, 2), R(0, 2) - R(2, 0), R(1, 0) - R(0, 1)};
  double real = 1 + trace;
  if (R(k, k) > trace) {
    real = w[k], w[k] = 1 + 2 * R(k, k) - trace;
    for (int other : {k + 1, k + 2}) w[other % 3] = R(k, other) + R(other, k);
  }
  const double length = std::fmax(std::hypot(w[0], w[1], w[2]), 1e-300);
  const double angle = 2 * std::atan2(length, std::fabs(real));
  for (double& part : w) part *= std::copysign(angle / length, real);
  const double second =
      angle < 1e-3 ? 1 / 12.0 : (1 - angle / 2 / std::tan(angle / 2)) / (angle * angle);
  const Vector translation = series(w, -0.5, second, {T[3], T[7], T[11]});
  for (int i = 0; i < 3; ++i) twist[i] = translation[i], twist[3 + i] = w[i];
}

inline void inverse(const double* T, double* result) {
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) result[4 * i + j] = T[4 * j + i];
    result[4 * i + 3] = -(T[i] * T[3] + T[4 + i] * T[7] + T[8 + i] * T[11]);
    result[12 + i] = 0;
  }
  result[15] = 1;
}

inline void adjoint(const double* T, double* A) {
  for (int j = 0; j < 3; ++j) {
    const Vector column{T[j], T[4 + j], T[8 + j]}, lever = cross({T[3], T[7], T[11]}, column);
    for (int i = 0; i < 3; ++i) {
      A[6 * i + j] = A[6 * (i + 3) + j + 3] = column[i];
      A[6 * i + j + 3] = lever[i], A[6 * (i + 3) + j] = 0;
    }
  }
}

inline void skew(const double* w, double* K) {
  const double entries[9] = {0, -w[2], w[1], w[2], 0, -w[0], -w[1], w[0], 0};
  std::copy_n(entries, 9, K);
}

inline void distance(const double* T, double* metres) {
  *metres = std::sqrt(T[3] * T[3] + T[7] * T[7] + T[11] * T[11]);
}

inline void angle(const double* T, double* radians) {
  *radians = std::acos(std::clamp((T[0] + T[5] + T[10] - 1) / 2, -1.0, 1.0));
}

// One Newton step toward the nearest rotation: R (3 I - R'R) / 2.
inline void orthonormalized(const double* T, double* result) {
  for (int j = 0; j < 3; ++j) {
    Vector gram;
    for (int k = 0; k < 3; ++k) gram[k] = T[k] * T[j] + T[4 + k] * T[4 + j] + T[8 + k] * T[8 + j];
    for (int i = 0; i < 3; ++i) {
      const double* row = T + 4 * i;
      result[4 * i + j] = (3 * row[j] - row[0] * gram[0] - row[1] * gram[1] - row[2] * gram[2]) / 2;
    }
    result[4 * j + 3] = T[4 * j + 3], result[12 + j] = 0;
  }
  result[15] = 1;
}

// The largest magnitude in the matrix, and how far its upper left is from a rotation.
inline void flaws(const double* T, double* result) {
  double &largest = result[0], &skewed = result[1];
  largest = skewed = 0;
  for (int k = 0; k < 16; ++k)
    largest = std::isnan(T[k]) ? INFINITY : std::fmax(largest, fabs(T[k]));
  for (const double* a : {T, T + 4, T + 8})
    for (const double* b : {T, T + 4, T + 8})
      skewed = std::fmax(skewed, fabs(a[0] * b[0] + a[1] * b[1] + a[2] * b[2] - (a == b)));
  const Vector third = cross({T[0], T[1], T[2]}, {T[4], T[5], T[6]});
  if (third[0] * T[8] + third[1] * T[9] + third[2] * T[10] < 0) skewed = INFINITY;
}

// `function` on each item of an array whose last dimensions are `from`; it writes one shaped `to`.
inline auto over_arrays(void (*function)(const double*, double*),
                        std::vector<pybind11::ssize_t> from, std::vector<pybind11::ssize_t> to) {
  using Array = pybind11::array_t<double, pybind11::array::c_style | pybind11::array::forcecast>;
  return [=](const Array& items) -> pybind11::object {
    std::vector<pybind11::ssize_t> shape(items.shape(), items.shape() + items.ndim());
    if (shape.size() < from.size() || !std::equal(from.rbegin(), from.rend(), shape.rbegin()))
      throw std::invalid_argument("expected 4x4 poses, twists of six, or vectors of three");
    shape.resize(shape.size() - from.size());
    pybind11::ssize_t count = 1;
    for (const auto size : shape) count *= size;
    shape.insert(shape.end(), to.begin(), to.end());
    Array results(shape);
    for (pybind11::ssize_t n = 0; n < count; ++n)
      function(items.data() + n * (items.size() / count),
               results.mutable_data() + n * (results.size() / count));
    if (shape.empty()) return results[pybind11::tuple()];
    return std::move(results);
  };
}

inline void bind(pybind11::module_& module) {
  module.def("se3_exp", over_arrays(exp, {6}, {4, 4}));
  module.def("se3_log", over_arrays(log, {4, 4}, {6}));
  module.def("se3_inverse", over_arrays(inverse, {4, 4}, {4, 4}));
  module.def("se3_adjoint", over_arrays(adjoint, {4, 4}, {6, 6}));
  module.def("se3_skew", over_arrays(skew, {3}, {3, 3}));
  module.def("se3_distance", over_arrays(distance, {4, 4}, {}));
  module.def("se3_angle", over_arrays(angle, {4, 4}, {}));
  module.def("se3_orthonormalized", over_arrays(orthonormalized, {4, 4}, {4, 4}));
  module.def("se3_flaws", over_arrays(flaws, {4, 4}, {2}));
}

}  // namespace cbknn::se3
