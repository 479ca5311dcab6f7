// Small dense matrices on the host, for sums where NumPy's overhead exceeds the arithmetic.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace cbknn::dense {

using Array = pybind11::array_t<double, pybind11::array::c_style | pybind11::array::forcecast>;

struct Matrix {
  int rows, columns;
  std::vector<double> values;

  Matrix(int rows, int columns) : rows(rows), columns(columns), values(size_t(rows) * columns) {}
  Matrix(const Array& array, int rows, int columns)
      : rows(rows), columns(columns), values(array.data(), array.data() + array.size()) {
    if (values.size() != size_t(rows) * columns)
      throw std::invalid_argument("a matrix has the wrong size");
  }
  template <class Entry>
  static Matrix of(int rows, int columns, Entry entry) {
    Matrix result(rows, columns);
    for (int i = 0; i < rows; ++i)
      for (int j = 0; j < columns; ++j) result(i, j) = entry(i, j);
    return result;
  }
  static Matrix identity(int size) {
    return of(size, size, [](int i, int j) { return i == j; });
  }

  double& operator()(int i, int j) { return values[i * columns + j]; }
  double operator()(int i, int j) const { return values[i * columns + j]; }
  Matrix transposed() const {
    return of(columns, rows, [this](int i, int j) { return (*this)(j, i); });
  }
  Matrix some_columns(int first, int count) const {
    return of(rows, count, [&](int i, int j) { return (*this)(i, first + j); });
  }
  Array array() const { return filled(Array({rows, columns})); }
  Array flat() const { return filled(Array(values.size())); }

 private:
  Array filled(Array array) const {
    std::copy(values.begin(), values.end(), array.mutable_data());
    return array;
  }
};

inline Matrix operator+(Matrix a, const Matrix& b) {
  for (size_t k = 0; k < a.values.size(); ++k) a.values[k] += b.values[k];
  return a;
}
inline Matrix operator-(Matrix a, const Matrix& b) {
  for (size_t k = 0; k < a.values.size(); ++k) a.values[k] -= b.values[k];
  return a;
}
// Zeros on the left cost nothing, and Jacobians are mostly zeros.
inline Matrix operator*(const Matrix& a, const Matrix& b) {
  Matrix product(a.rows, b.columns);
  for (int i = 0; i < a.rows; ++i)
    for (int k = 0; k < a.columns; ++k)
      if (const double factor = a(i, k); factor != 0)
        for (int j = 0; j < b.columns; ++j) product(i, j) += factor * b(k, j);
  return product;
}

// Gauss-Jordan elimination with row pivoting.
inline Matrix inverse(Matrix a) {
  const int size = a.rows;
  Matrix result = Matrix::identity(size);
  for (int k = 0; k < size; ++k) {
    int best = k;
    for (int i = k + 1; i < size; ++i)
      if (std::fabs(a(i, k)) > std::fabs(a(best, k))) best = i;
    const double pivot = a(best, k);
    if (pivot == 0) throw std::domain_error("a matrix is singular");
    for (Matrix* m : {&a, &result})
      for (int j = 0; j < size; ++j) std::swap((*m)(k, j), (*m)(best, j)), (*m)(k, j) /= pivot;
    for (int i = 0; i < size; ++i)
      if (const double factor = a(i, k); i != k)
        for (int j = 0; j < size; ++j)
          a(i, j) -= factor * a(k, j), result(i, j) -= factor * result(k, j);
  }
  return result;
}

// Of a symmetric matrix, by Jacobi rotations. The values ascend, and the vectors are columns.
struct Eigen {
  std::vector<double> values;
  Matrix vectors;

  explicit Eigen(Matrix a) : vectors(Matrix::identity(a.rows)) {
    const int size = a.rows;
    for (int sweep = 0, turns = 1; turns && sweep < 30; ++sweep) {
      turns = 0;
      for (int p = 0; p < size; ++p)
        for (int q = p + 1; q < size; ++q) turns += annul(a, p, q);
    }
    std::vector<int> order(size);
    std::iota(order.begin(), order.end(), 0);
    for (int i = 0; i < size; ++i) {
      const auto lower = [&a](int p, int q) { return a(p, p) < a(q, q); };
      std::swap(order[i], *std::min_element(order.begin() + i, order.end(), lower));
      values.push_back(a(order[i], order[i]));
    }
    vectors = Matrix::of(size, size, [&](int i, int j) { return vectors(i, order[j]); });
  }

 private:
  bool annul(Matrix& a, int p, int q) {
    if (!(std::fabs(a(p, q)) > 1e-15 * (std::fabs(a(p, p)) + std::fabs(a(q, q))))) return false;
    const double half = (a(q, q) - a(p, p)) / (2 * a(p, q));
    const double tangent =
        std::copysign(1.0, half) / (std::fabs(half) + std::sqrt(half * half + 1));
    const double cosine = 1 / std::sqrt(tangent * tangent + 1), sine = tangent * cosine;
    const auto turn = [=](double& x, double& y) {
      const double old = x;
      x = cosine * old - sine * y, y = sine * old + cosine * y;
    };
    for (int k = 0; k < a.rows; ++k) turn(a(k, p), a(k, q)), turn(vectors(k, p), vectors(k, q));
    for (int k = 0; k < a.rows; ++k) turn(a(p, k), a(q, k));
    a(p, q) = a(q, p) = 0;
    return true;
  }
};

}  // namespace cbknn::dense
