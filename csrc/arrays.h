// NumPy's arrays as Eigen's matrices. An argument is an Array, and `view` checks its size, because
// pybind11's own conversion would raise TypeError for a wrong one. Results are Eigen's types.
#pragma once

#include <pybind11/eigen.h>

#include <Eigen/Core>
#include <stdexcept>

namespace cbknn::dense {

using Array = pybind11::array_t<double, pybind11::array::c_style | pybind11::array::forcecast>;
using Eigen::Dynamic;

// In NumPy's order, which is also that of se3.h. Eigen allows a single column only in its own.
template <int kRows, int kColumns, int kMaxRows = kRows, int kMaxColumns = kColumns>
using Matrix =
    Eigen::Matrix<double, kRows, kColumns, kColumns == 1 ? Eigen::ColMajor : Eigen::RowMajor,
                  kMaxRows, kMaxColumns>;
using Matrix4 = Matrix<4, 4>;
using Matrix6 = Matrix<6, 6>;
using MatrixX = Matrix<Dynamic, Dynamic>;
using Vector6 = Matrix<6, 1>;
using VectorX = Matrix<Dynamic, 1>;

// It shares the array's memory.
template <class Type>
Eigen::Map<const Type> view(const Array& array, Eigen::Index rows = Type::RowsAtCompileTime,
                            Eigen::Index columns = Type::ColsAtCompileTime) {
  if (array.size() != rows * columns) throw std::invalid_argument("a matrix has the wrong size");
  return {array.data(), rows, columns};
}

}  // namespace cbknn::dense
