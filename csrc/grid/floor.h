// The pixel loops of geometry/floor.py, on the host. The scan runs them on every image, and as
// NumPy's passes over arrays they cost as much as tracking.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <vector>

namespace cbknn::ground {

namespace py = pybind11;
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Point = std::array<float, 3>;

// A depth image, zero where unknown, whose pixel (u, v) at depth z is at P (uz, vz, z, 1).
struct View {
  View(const Array<float>& image, const Array<float>& projection) : depth(image.data()) {
    if (image.ndim() != 2 || projection.size() != 12)
      throw std::invalid_argument("expected a depth image and a 3x4 matrix");
    height = int(image.shape(0)), width = int(image.shape(1));
    std::copy_n(projection.data(), 12, P.begin());
  }

  Point point(int u, int v, float z) const {
    Point p;
    for (int i = 0; i < 3; ++i)
      p[i] = (P[4 * i] * u + P[4 * i + 1] * v + P[4 * i + 2]) * z + P[4 * i + 3];
    return p;
  }

  const float* depth;
  int width, height;
  std::array<float, 12> P;
};

// The points (H, W, 3), and which have no steep step and no depth edge to a neighbour.
inline py::tuple flat_pixels(const Array<float>& depth, const Array<float>& projection,
                             float max_depth, float max_slope, float inverse_noise) {
  const View view(depth, projection);
  const int width = view.width, height = view.height;
  Array<float> points_array({height, width, 3});
  Array<bool> flat_array({height, width});
  Point* points = reinterpret_cast<Point*>(points_array.mutable_data());
  bool* flat = flat_array.mutable_data();
  std::vector<float> inverse(width * height), slack(width * height);
  for (int v = 0, i = 0; v < height; ++v)
    for (int u = 0; u < width; ++u, ++i) {
      const float z = view.depth[i];
      const bool known = z > 0 && z < max_depth;
      points[i] = view.point(u, v, known ? z : NAN);
      inverse[i] = known ? 1 / std::max(z, 1e-3f) : NAN;
      slack[i] = 2 * inverse_noise * z * std::fabs(view.P[11] - points[i][2]);
      flat[i] = u > 0 && v > 0 && u < width - 1 && v < height - 1;
    }
  const auto compare = [&](int i, int before) {
    const Point &a = points[i], &b = points[before];
    const float x = a[0] - b[0], y = a[1] - b[1], rise = std::fabs(a[2] - b[2]) - slack[i];
    const bool steep = (rise > 0) & (rise * rise > max_slope * max_slope * (x * x + y * y));
    flat[i] &= !steep, flat[before] &= !steep;
  };
  const auto smooth = [&](int i, int step) {
    return std::fabs(inverse[i + step] + inverse[i - step] - 2 * inverse[i]) < 5 * inverse_noise;
  };
  for (int v = 0, i = 0; v < height; ++v)
    for (int u = 0; u < width; ++u, ++i) {
      if (flat[i]) flat[i] = smooth(i, 1) && smooth(i, width);
      for (int n : {1, 2}) {
        if (u >= n) compare(i, i - n);
        if (v >= n) compare(i, i - n * width);
      }
    }
  return py::make_tuple(points_array, flat_array);
}

// For each label from 1 to `count`: its pixels, their centre, and the rise of their plane along x
// and y. A small surface counts as level.
inline py::tuple fit_planes(const Array<float>& points, const Array<int>& labels, int count) {
  if (count < 0 || points.size() != 3 * labels.size())
    throw std::invalid_argument("expected a label for each point");
  std::vector<std::array<double, 9>> sums(count);
  for (py::ssize_t i = 0; i < labels.size(); ++i) {
    const int label = labels.data()[i];
    if (label < 1 || label > count) continue;
    const double x = points.data()[3 * i], y = points.data()[3 * i + 1];
    const double z = points.data()[3 * i + 2];
    const double terms[9] = {1, x, y, z, x * x, x * y, y * y, x * z, y * z};
    for (int k = 0; k < 9; ++k) sums[label - 1][k] += terms[k];
  }
  Array<int> sizes(count);
  Array<double> centres({count, 3}), slopes({count, 2});
  for (int label = 0; label < count; ++label) {
    auto& mean = sums[label];
    const double size = mean[0], prior = 0.5 / size;
    for (double& sum : mean) sum /= size;
    const double x = mean[1], y = mean[2], z = mean[3];
    const double xx = mean[4] - x * x + prior, xy = mean[5] - x * y, yy = mean[6] - y * y + prior;
    const double xz = mean[7] - x * z, yz = mean[8] - y * z, determinant = xx * yy - xy * xy;
    sizes.mutable_at(label) = int(size);
    std::copy_n(&mean[1], 3, centres.mutable_data(label));
    slopes.mutable_at(label, 0) = (yy * xz - xy * yz) / determinant;
    slopes.mutable_at(label, 1) = (xx * yz - xy * xz) / determinant;
  }
  return py::make_tuple(sizes, centres, slopes);
}

inline void bind(py::module_& module) {
  module.def("flat_pixels", &flat_pixels);
  module.def("fit_planes", &fit_planes);
}

}  // namespace cbknn::ground
