// A keyframe's colour and depth, cut into flat tiles that can be looked for in another view.
#pragma once

#include <Eigen/Dense>

#include "grid/floor.h"

namespace cbknn::grid {

namespace py = pybind11;
using Eigen::Vector3f;
using Eigen::Vector4f;
using ground::Array;

// navigation/mirrors/thresholds.py explains them.
struct MatchLimits {
  int tile_stride;
  float inverse_noise;
  std::array<float, 2> depth_margin, contrast, correlation;
  float distinctness, tint, scale, body_radius, top, strip, sure_range;

  float margin(float z) const { return depth_margin[0] + depth_margin[1] * z * z; }
};

// The colours of a square of pixels, less their mean and the even slope that shading gives them.
struct Swatch {
  static constexpr int kSide = 7, kHalf = kSide / 2, kCount = kSide * kSide;
  Eigen::Matrix<float, 4, kCount> values;  // the fourth channel is zero, and aligns them
  Vector4f mean;
  float norm;

  void centre() {
    mean = values.rowwise().mean();
    values.colwise() -= mean;
    Vector4f across = Vector4f::Zero(), down = across;
    constexpr float kSquares = kCount * (kCount - 1) / 12.f;
    for (int j = -kHalf, n = 0; j <= kHalf; ++j)
      for (int i = -kHalf; i <= kHalf; ++i, ++n)
        across += i / kSquares * values.col(n), down += j / kSquares * values.col(n);
    for (int j = -kHalf, n = 0; j <= kHalf; ++j)
      for (int i = -kHalf; i <= kHalf; ++i, ++n) values.col(n) -= i * across + j * down;
    norm = values.norm();
  }
  float contrast() const { return norm * (1 / std::sqrt(3.f * kCount)); }
  float correlation(const Swatch& other) const {
    return values.cwiseProduct(other.values).sum() / (norm * other.norm + 1);
  }
};

// Its points are homogeneous, so that they are linear in the pixel: a ray, and an inverse depth.
struct Tile {
  Vector4f centre, across, down;
  Swatch swatch;

  Vector3f point() const { return centre.head<3>() / centre[3]; }
  Vector3f normal() const {
    const float x = across[3] / across[0], y = down[3] / down[1];
    return Vector3f(x, y, centre[3] - x * centre[0] - y * centre[1]).normalized();
  }
};

class Picture {
 public:
  // A depth that is not positive is unknown.
  Picture(const Array<float>& depth, const Array<uint8_t>& rgb, std::array<float, 4> intrinsics,
          const MatchLimits& limits) {
    if (depth.ndim() != 2 || rgb.size() != 3 * depth.size())
      throw std::invalid_argument("expected a depth and a colour image of one size");
    height = int(depth.shape(0)), width = int(depth.shape(1));
    const auto [fx, fy, cx, cy] = intrinsics;
    matrix << fx, 0, cx, 0, fy, cy, 0, 0, 1;
    for (const uint8_t* c = rgb.data(); c < rgb.data() + rgb.size(); c += 3)
      colours_.emplace_back(c[0], c[1], c[2], 0);
    find_spans(depth.data());
    for (int v = Swatch::kHalf; v < height - Swatch::kHalf; v += limits.tile_stride)
      for (int u = Swatch::kHalf; u < width - Swatch::kHalf; u += limits.tile_stride)
        add_tile(depth.data(), u, v, limits.inverse_noise);
  }

  bool contains(float u, float v) const {
    return u >= 0 && v >= 0 && u < width - 1 && v < height - 1;
  }
  // The least and the greatest depth around a pixel that it contains. A hole counts as zero.
  const std::array<float, 2>& span(float u, float v) const {
    return spans_[int(v + 0.5f) * width + int(u + 0.5f)];
  }
  Vector4f colour(float u, float v) const {
    u = std::min(std::max(0.f, u), width - 1.001f), v = std::min(std::max(0.f, v), height - 1.001f);
    const Vector4f* c = &colours_[int(v) * width + int(u)];
    const float s = u - int(u), t = v - int(v);
    return (1 - t) * (c[0] + s * (c[1] - c[0])) + t * (c[width] + s * (c[width + 1] - c[width]));
  }

  int width, height;
  Eigen::Matrix3f matrix;
  std::vector<Tile> tiles;

 private:
  void find_spans(const float* depth) {
    const int count = width * height;
    for (int i = 0; i < count; ++i) spans_.push_back({depth[i], depth[i]});
    for (int step : {1, width}) {
      const auto own = spans_;
      for (int i = step; i < count - step; ++i)
        spans_[i] = {std::min({own[i - step][0], own[i][0], own[i + step][0]}),
                     std::max({own[i - step][1], own[i][1], own[i + step][1]})};
    }
  }

  // If a plane fits its depth. That also averages the noise.
  void add_tile(const float* depth, int u, int v, float inverse_noise) {
    Tile tile;
    Eigen::Matrix3d normal = Eigen::Matrix3d::Zero();
    Eigen::Vector3d right = Eigen::Vector3d::Zero();
    double squares = 0;
    for (int j = -Swatch::kHalf, n = 0; j <= Swatch::kHalf; ++j)
      for (int i = -Swatch::kHalf; i <= Swatch::kHalf; ++i, ++n) {
        const int pixel = (v + j) * width + u + i;
        tile.swatch.values.col(n) = colours_[pixel];
        if (!(depth[pixel] > 0)) continue;
        const Eigen::Vector3d terms(1, i, j);
        const double inverse = 1 / depth[pixel];
        normal += terms * terms.transpose(), right += inverse * terms, squares += inverse * inverse;
      }
    const double known = normal(0, 0);
    if (known < 0.8 * Swatch::kCount) return;
    const Eigen::Vector3d fit = normal.inverse() * right;
    if (!(squares - fit.dot(right) < known * inverse_noise * inverse_noise)) return;
    if (!(fit[0] > 2 * Swatch::kHalf * (std::fabs(fit[1]) + std::fabs(fit[2])))) return;
    const float fx = matrix(0, 0), fy = matrix(1, 1);
    tile.centre << (u - matrix(0, 2)) / fx, (v - matrix(1, 2)) / fy, 1, fit[0];
    tile.across << 1 / fx, 0, 0, fit[1];
    tile.down << 0, 1 / fy, 0, fit[2];
    tile.swatch.centre();
    tiles.push_back(tile);
  }

  std::vector<Vector4f> colours_;
  std::vector<std::array<float, 2>> spans_;
};

}  // namespace cbknn::grid
