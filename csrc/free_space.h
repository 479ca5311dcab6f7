// The pixel loops over a pyramid's coarse levels that every frame needs, on the host; see
// alignment/surfaces.py.
#pragma once

#include <pybind11/stl.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "arrays.h"
#include "common/types.h"

namespace cbknn::free_space {

namespace py = pybind11;
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;

inline const float* pairs_of(const Floats& image, const Camera& camera) {
  if (image.size() != 2 * py::ssize_t(camera.pixels()))
    throw std::invalid_argument("expected two numbers for each of the camera's pixels");
  return image.data();
}

// `a` where the mask's bits are set. The compiler would make a branch of a choice between floats.
inline float blend(int32_t mask, float a, float b) {
  int32_t first, second;
  std::memcpy(&first, &a, 4), std::memcpy(&second, &b, 4);
  first = (first & mask) | (second & ~mask);
  std::memcpy(&a, &first, 4);
  return a;
}

// Takes the pixels of one view into another.
class Warp {
 public:
  Warp(const Camera& from, const dense::Array& T_to_from, const Camera& to) : width_(from.width) {
    const Eigen::Matrix3d lens{{to.fx, 0, to.cx}, {0, to.fy, to.cy}, {0, 0, 1}};
    const dense::Matrix<3, 4> projection =
        lens * dense::view<dense::Matrix4>(T_to_from).topRows<3>();
    for (int i = 0; i < 3; ++i) {
      const auto row = projection.row(i);
      P_[i][0] = float(row[0] / from.fx), P_[i][1] = float(row[1] / from.fy);
      P_[i][2] = float(row[2] - row[0] * from.cx / from.fx - row[1] * from.cy / from.fy);
      P_[i][3] = float(row[3]);
    }
  }

  // Depth, column and row there; far away and outside for a pixel that has none. It has no branch,
  // so that the compiler takes several pixels at once.
  void row(const float* texels, int y, float* __restrict z, float* __restrict u,
           float* __restrict v) const {
    const Warp self = *this;
    const auto& P = self.P_;
    texels += 2 * y * width_;
    for (int x = 0; x < self.width_; ++x) {
      const float depth = texels[2 * x + 1];
      const auto along = [&](int i) {
        return (P[i][0] * x + (P[i][1] * y + P[i][2])) * depth + P[i][3];
      };
      const float range = along(2);
      const int32_t known = -int32_t((depth > 0) & (range > 0.05f));
      z[x] = blend(known, range, 1e3f);
      u[x] = blend(known, along(0) / range, -9), v[x] = blend(known, along(1) / range, -9);
    }
  }

 private:
  int width_;
  float P_[3][4];
};

// An earlier view's camera, T_earlier_now, and (H, W, 2) the depths between which its surfaces may
// lie; the nearer is zero where it saw none.
using Earlier = std::tuple<Camera, dense::Array, Floats>;

// (H, W) the pixels that lie where an earlier view saw free space, and how many they are. A wrong
// pose puts as much behind what was seen as before it, so a view with such a share is passed over.
inline py::tuple intruders(const Floats& texels, const Camera& camera,
                           const std::vector<Earlier>& views, float max_behind_share) {
  const int width = camera.width, pixels = camera.pixels();
  const float* source = pairs_of(texels, camera);
  py::array_t<uint8_t> result({camera.height, width});
  uint8_t* found = result.mutable_data();
  std::fill_n(found, pixels, 0);
  std::vector<int32_t> before(pixels), places(width), inside(width);
  std::vector<float> z(width), u(width), v(width), seen(2 * width);
  for (const auto& [lens, T_earlier_now, limits] : views) {
    const Warp warp(camera, T_earlier_now, lens);
    const float *bounds = pairs_of(limits, lens), right = lens.width, bottom = lens.height;
    int compared = 0, behind = 0;
    for (int y = 0; y < camera.height; ++y) {
      warp.row(source, y, z.data(), u.data(), v.data());
      // Holes in the depth make branches unpredictable, so these loops have none.
      for (int x = 0, stride = lens.width; x < width; ++x) {
        const float column = u[x] + 0.5f, row = v[x] + 0.5f;
        inside[x] = -int32_t((column >= 0) & (column < right) & (row >= 0) & (row < bottom));
        places[x] = int(blend(inside[x], row, 0)) * stride + int(blend(inside[x], column, 0));
      }
      for (int x = 0; x < width; ++x) std::memcpy(&seen[2 * x], bounds + 2 * places[x], 8);
      int32_t* __restrict marks = &before[y * width];
      for (int x = 0; x < width; ++x) {
        const float nearest = blend(inside[x], seen[2 * x], 0);
        marks[x] = z[x] < nearest;
        compared += nearest > 0, behind += (nearest > 0) & (z[x] > seen[2 * x + 1]);
      }
    }
    if (behind < max_behind_share * (compared + 1))
      std::transform(found, found + pixels, before.begin(), found, std::bit_or<uint8_t>());
  }
  return py::make_tuple(result, std::accumulate(found, found + pixels, 0));
}

// The share of the pixels that have depth, and their median, from the even rows and columns.
inline std::pair<double, float> depth_summary(const Floats& texels, const Camera& camera) {
  const float* source = pairs_of(texels, camera);
  std::vector<float> depths;
  depths.reserve(camera.pixels());
  for (int y = 0; y < camera.height; y += 2)
    for (int x = 0; x < camera.width; x += 2)
      if (const float z = source[2 * (y * camera.width + x) + 1]; z > 0) depths.push_back(z);
  if (depths.empty()) return {0, 1.0f};
  const auto middle = depths.begin() + depths.size() / 2;
  std::nth_element(depths.begin(), middle, depths.end());
  return {4.0 * depths.size() / camera.pixels(), *middle};
}

inline void bind(py::module_& module) {
  module.def("intruders", &intruders);
  module.def("depth_summary", &depth_summary);
}

}  // namespace cbknn::free_space
