// A coarse view, split into surfaces at the jumps and creases of its depth; see
// alignment/surfaces.py.
#pragma once

#include <Eigen/Dense>
#include <algorithm>
#include <vector>

#include "common/types.h"

namespace cbknn::surfaces {

using Eigen::Isometry3f;
using Eigen::Vector3f;

// A difference of inverse depths, as a share of the inverse depth and in 1/m.
struct Tolerance {
  float share, least;
  float at(float inverse_depth) const { return share * inverse_depth + least; }
};

class View {
 public:
  static constexpr int kNone = -1;
  static constexpr int kReach = 2;  // pixels that a normal or a crease spans each way

  Camera camera;
  std::vector<float> intensity, depth, inverse;  // the last two are zero where unknown
  std::vector<int> labels;
  std::vector<std::vector<int>> members;  // each surface's pixels

  // Smooth patches come first, and then take in their rims. What is left is too thin or too curved
  // to be smooth, and is grouped by its depth alone.
  View(const float* texels, const Camera& camera, Tolerance crease, Tolerance jump, int least)
      : camera(camera), labels(camera.pixels(), kNone), jump_(jump), smooth_(camera.pixels()) {
    for (auto* plane : {&intensity, &depth, &inverse}) plane->resize(camera.pixels());
    for (int at = 0; at < camera.pixels(); ++at) {
      intensity[at] = texels[2 * at], depth[at] = texels[2 * at + 1];
      inverse[at] = depth[at] > 0 ? 1 / depth[at] : 0;
    }
    mark_smooth(crease);
    group(least, [&](int, int to) { return smooth_[to]; });
    add_rims();
    group(least, [&](int from, int to) { return touch(from, to); });
  }

  Vector3f point(int at) const {
    const float u = at % camera.width, v = at / camera.width;
    return Vector3f((u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, 1) * depth[at];
  }
  Eigen::Vector2f project(const Vector3f& p) const {
    return {camera.fx * p.x() / p.z() + camera.cx, camera.fy * p.y() / p.z() + camera.cy};
  }
  // Whether all four neighbours of a pixel at this place exist.
  bool contains(const Eigen::Vector2f& uv) const {
    return uv.x() >= 1 && uv.y() >= 1 && uv.x() < camera.width - 2 && uv.y() < camera.height - 2;
  }
  int nearest(const Eigen::Vector2f& uv) const {
    return int(uv.y() + 0.5f) * camera.width + int(uv.x() + 0.5f);
  }
  bool is_smooth(int at) const { return smooth_[at]; }

  // Of a smooth pixel.
  Vector3f normal(int at) const {
    const int down = kReach * camera.width;
    return (point(at + kReach) - point(at - kReach))
        .cross(point(at + down) - point(at - down))
        .normalized();
  }
  // The derivative of the intensity by the point.
  Vector3f slope(float gx, float gy, const Vector3f& p) const {
    const float x = gx * camera.fx, y = gy * camera.fy;
    return Vector3f(x, y, -(x * p.x() + y * p.y()) / p.z()) / p.z();
  }
  // An outline moves with the nearer surface, and says nothing of the one behind it. A hole in the
  // depth may be something too near to be measured.
  bool is_behind_an_outline(int at) const {
    for (const int step : {-1, 1, -camera.width, camera.width}) {
      const int other = at + step, beyond = std::clamp(other + step, 0, camera.pixels() - 1);
      if (labels[other] != labels[at] && inverse[other] > inverse[at]) return true;
      if (!(inverse[other] * inverse[beyond] > 0)) return true;
    }
    return false;
  }

  // In metres: the length of a uniform bar whose points spread as widely as the surface's.
  float extent(int surface) const {
    Vector3f sum = Vector3f::Zero();
    float squares = 0, count = 0;
    for (const int at : sampled(surface, 64)) {
      const Vector3f p = point(at);
      sum += p, squares += p.squaredNorm(), ++count;
    }
    return std::sqrt(12 * std::max(squares / count - (sum / count).squaredNorm(), 0.f));
  }

  std::vector<int> sampled(int surface, size_t most) const {
    const std::vector<int>& all = members[surface];
    std::vector<int> some(std::min(all.size(), most));
    for (size_t k = 0; k < some.size(); ++k) some[k] = all[k * all.size() / some.size()];
    return some;
  }

  // How many pixels of each surface lie on each of the earlier view's, within `reach` metres.
  Eigen::MatrixXd overlaps(const View& earlier, const Isometry3f& T_earlier_now,
                           float reach) const {
    Eigen::MatrixXd counts = Eigen::MatrixXd::Zero(members.size(), earlier.members.size());
    for (int surface = 0; surface < counts.rows(); ++surface) {
      const std::vector<int> some = sampled(surface, 48);
      for (const int at : some) {
        const Vector3f q = T_earlier_now * point(at);
        if (!(q.z() > 0 && earlier.contains(earlier.project(q)))) continue;
        const int there = earlier.nearest(earlier.project(q));
        const float tolerance = reach + jump_.at(1 / q.z()) * q.z() * q.z();
        if (earlier.labels[there] != kNone && std::fabs(earlier.depth[there] - q.z()) < tolerance)
          counts(surface, earlier.labels[there]) += double(members[surface].size()) / some.size();
      }
    }
    return counts;
  }

 private:
  // Inverse depth is linear across a plane, however slanted.
  void mark_smooth(Tolerance crease) {
    const int width = camera.width, down = kReach * width;
    const float* w = inverse.data();
    for (int y = kReach; y < camera.height - kReach; ++y)
      for (int at = y * width + kReach; at < (y + 1) * width - kReach; ++at) {
        const float left = w[at - kReach], right = w[at + kReach];
        const float above = w[at - down], below = w[at + down], limit = crease.at(w[at]);
        smooth_[at] = (w[at] * left * right * above * below > 0) &
                      (std::fabs(left + right - 2 * w[at]) < limit) &
                      (std::fabs(above + below - 2 * w[at]) < limit);
      }
  }

  bool touch(int from, int to) const {
    return inverse[to] > 0 && std::fabs(inverse[to] - inverse[from]) < jump_.at(inverse[from]);
  }

  // Labels leave out the image's border, so every labelled pixel has four neighbours.
  bool is_free(int at) const { return labels[at] == kNone && !visited_[at]; }
  void visit_only_the_border() {
    visited_.assign(camera.pixels(), true);
    for (int y = 1; y < camera.height - 1; ++y)
      std::fill_n(visited_.begin() + y * camera.width + 1, camera.width - 2, false);
  }

  // Flood fill. A piece of fewer than `least` pixels gets no label.
  template <class Joins>
  void group(size_t least, Joins joins) {
    visit_only_the_border();
    std::vector<int> piece;
    for (int seed = 0; seed < camera.pixels(); ++seed) {
      if (!is_free(seed) || !joins(seed, seed)) continue;
      piece.assign(1, seed), visited_[seed] = true;
      for (size_t next = 0; next < piece.size(); ++next) {
        const int at = piece[next];
        for (const int other : {at - 1, at + 1, at - camera.width, at + camera.width})
          if (is_free(other) && joins(at, other)) piece.push_back(other), visited_[other] = true;
      }
      if (piece.size() < least) continue;
      for (const int at : piece) labels[at] = int(members.size());
      members.push_back(piece);
    }
  }

  // A pixel joins the surface that its inverse depth continues.
  void add_rims() {
    visit_only_the_border();
    std::vector<size_t> done(members.size());
    for (int ring = 0; ring <= kReach; ++ring)
      for (size_t surface = 0; surface < members.size(); ++surface) {
        std::vector<int>& pixels = members[surface];
        for (const size_t end = pixels.size(); done[surface] < end; ++done[surface]) {
          const int at = pixels[done[surface]];
          for (const int step : {-1, 1, -camera.width, camera.width}) {
            if (!is_free(at + step) || !(inverse[at + step] > 0)) continue;
            const float bend = inverse[at + step] + inverse[at - step] - 2 * inverse[at];
            if (std::fabs(bend) < jump_.at(inverse[at]))
              labels[at + step] = int(surface), pixels.push_back(at + step);
          }
        }
      }
  }

  Tolerance jump_;
  std::vector<uint8_t> smooth_, visited_;
};

}  // namespace cbknn::surfaces
