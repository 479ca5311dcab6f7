// Whether what some views show behind an upright plane is a reflection of what they show before it.
//
// A tile on either side is reflected, and looked for in the views that stand before the plane. The
// ray to whichever of the two lies behind the plane tells where the glass would be.
#pragma once

#include <memory>

#include "grid/picture.h"

namespace cbknn::grid {

class Symmetry {
 public:
  // A tile agrees if its image has its place and colour. It matches if a pattern pins it there.
  enum Verdict { kConflicts = -1, kAgrees, kMatches, kUnseen };

  // `poses` (N, 4, 4) are T_floor_camera, with z up.
  Symmetry(std::vector<std::shared_ptr<Picture>> pictures, const Array<float>& poses,
           const MatchLimits& limits)
      : limits_(limits) {
    if (pictures.empty() || size_t(poses.size()) != 16 * pictures.size())
      throw std::invalid_argument("expected a pose for each picture");
    for (size_t n = 0; n < pictures.size(); ++n) {
      if (!pictures[n]) throw std::invalid_argument("expected a picture");
      const Eigen::Matrix4f T =
          Eigen::Map<const Eigen::Matrix4f>(poses.data() + 16 * n).transpose();
      views_.push_back({pictures[n], T, pictures[n]->matrix * T.inverse().topRows<3>()});
    }
  }

  // x and y of the upright tiles, and of their normals, which point away from the camera.
  Array<float> walls() const {
    std::vector<float> rows;
    for (const View& view : views_)
      for (const Tile& tile : view.picture->tiles)
        if (!is_level(view, tile)) {
          const Vector3f point = view.world(tile), normal = view.rotation() * tile.normal();
          rows.insert(rows.end(), {point[0], point[1], normal[0], normal[1]});
        }
    return Array<float>({py::ssize_t(rows.size() / 4), py::ssize_t(4)}, rows.data());
  }

  // For rows of a plane's angle and offset: the score of its best stretch by the first view's
  // patterned tiles, and the middle of that stretch.
  Array<float> scores(const Array<float>& planes) const {
    const py::ssize_t count = planes.size() / 2;
    Array<float> array({count, py::ssize_t(2)});
    float* out = array.mutable_data();
    py::gil_scoped_release released;
    constexpr int kStrips = 256;
    for (const float* row = planes.data(); row < planes.data() + 2 * count; row += 2, out += 2) {
      std::array<float, kStrips> strips{};
      compare(views_[0], Plane(row[0], row[1]), limits_.contrast[0], [&](const Comparison& found) {
        if (const float x = found.along / limits_.strip + kStrips / 2; x >= 0 && x < kStrips)
          strips[int(x)] += found.verdict == kMatches ? found.correlation : 0.5f * found.verdict;
      });
      out[0] = out[1] = 0;
      float sum = 0;
      for (int last = 0, first = 0; last < kStrips; ++last) {
        if (sum <= 0) sum = 0, first = last;
        if ((sum += strips[last]) > out[0])
          out[0] = sum, out[1] = (first + last + 1 - kStrips) * limits_.strip / 2;
      }
    }
    return array;
  }

  // For the tiles of all views: rows of the place along the plane, the verdict, and where the
  // original is: before the plane and along it. The last is zero on the floor, whose pattern need
  // only be pinned toward the plane.
  // `rivals` are the offsets of other planes, which a repeating pattern fits as well.
  Array<float> comparisons(float angle, float offset, const std::vector<float>& rivals) const {
    std::vector<float> rows;
    {
      py::gil_scoped_release released;
      std::array<std::vector<Comparison>, 2> of_walls_and_floor;
      for (const View& view : views_)
        compare(view, Plane(angle, offset), 0, [&](const Comparison& found) {
          of_walls_and_floor[is_level(view, *found.tile)].push_back(found);
        });
      const Plane plane(angle, offset);
      for (bool level : {false, true}) {
        const auto& comparisons = of_walls_and_floor[level];
        const int most = repeats(comparisons, angle, rivals) ? kAgrees : kMatches;
        for (const Comparison& found : comparisons)
          rows.insert(rows.end(),
                      {found.along, float(std::min<int>(found.verdict, most)),
                       -plane.behind(found.original), level ? 0 : plane.along(found.original)});
      }
    }
    return Array<float>({py::ssize_t(rows.size() / 4), py::ssize_t(4)}, rows.data());
  }

 private:
  using Projection = Eigen::Matrix<float, 3, 4>;

  struct View {
    std::shared_ptr<Picture> picture;
    Eigen::Matrix4f pose;
    Projection projection;

    Vector3f eye() const { return pose.col(3).head<3>(); }
    Eigen::Matrix3f rotation() const { return pose.block<3, 3>(0, 0); }
    Vector3f world(const Tile& tile) const { return rotation() * tile.point() + eye(); }
  };

  // Its normal points into the glass, and places along it count to the left.
  struct Plane {
    Plane(float angle, float offset)
        : normal(std::cos(angle), std::sin(angle), 0), offset(offset) {}
    float behind(const Vector3f& point) const { return normal.dot(point) - offset; }
    float along(const Vector3f& point) const { return normal.cross(point)[2]; }
    Eigen::Matrix4f reflection() const {
      Eigen::Matrix4f M = Eigen::Matrix4f::Identity();
      M.block<3, 3>(0, 0) -= 2 * normal * normal.transpose();
      M.col(3).head<3>() = 2 * offset * normal;
      return M;
    }
    Vector3f normal;
    float offset;
  };

  struct Comparison {
    Verdict verdict = kUnseen;
    float along = 0, correlation = 0;
    Vector3f original = Vector3f::Zero();
    const View* view = nullptr;
    const Tile* tile = nullptr;
    // Where its colours were compared, if they were.
    const View* target = nullptr;
    Eigen::Vector2f pixel = Eigen::Vector2f::Zero();
  };

  // A view before the plane, and what takes the tiles of another to their images in it.
  struct Target {
    const View* view;
    Projection projection;
  };

  // A tile in a target: its centre's (uz, vz, z) times the inverse depth, and that for each pixel.
  struct Warp {
    const Picture* picture;
    Vector3f centre, across, down;

    Swatch sample(float right = 0, float lower = 0) const {
      Swatch swatch;
      for (int j = -Swatch::kHalf, n = 0; j <= Swatch::kHalf; ++j)
        for (int i = -Swatch::kHalf; i <= Swatch::kHalf; ++i, ++n) {
          const Vector3f q = centre + (i + right) * across + (j + lower) * down;
          const float scale = 1 / q[2];
          swatch.values.col(n) = picture->colour(q[0] * scale, q[1] * scale);
        }
      swatch.centre();
      return swatch;
    }
    // The most by which it stretches or shrinks the tile in any direction.
    float distortion() const {
      Eigen::Matrix2f J;
      const Eigen::Vector2f pixel = centre.head<2>() / centre[2];
      J << across.head<2>() - pixel * across[2], down.head<2>() - pixel * down[2];
      J /= centre[2];
      const float mean = J.squaredNorm() / 2, area = std::fabs(J.determinant());
      const float most = std::sqrt(mean + std::sqrt(std::max(mean * mean - area * area, 0.f)));
      return std::max(most, most / area);
    }
  };

  static bool is_level(const View& view, const Tile& tile) {
    return std::fabs(view.pose.row(2).head<3>().dot(tile.normal())) > 0.7f;
  }

  std::vector<Target> targets_of(const View& own, const Plane& plane) const {
    std::vector<Target> targets;
    const Eigen::Matrix4f reflected = plane.reflection() * own.pose;
    for (const View& view : views_)
      if (plane.behind(own.eye()) < 0 && plane.behind(view.eye()) < 0)
        targets.push_back({&view, view.projection * reflected});
    return targets;
  }

  // Whether a sample of the matching tiles matches about a rival plane too, as floor tiles do.
  bool repeats(std::vector<Comparison> found, float angle, const std::vector<float>& rivals) const {
    constexpr size_t kSample = 24;
    const auto other = [](const Comparison& each) { return each.verdict != kMatches; };
    found.erase(std::remove_if(found.begin(), found.end(), other), found.end());
    for (float offset : rivals) {
      const Plane plane(angle, offset);
      int asked = 0, seen = 0, matched = 0;
      for (size_t n = 0; n < found.size(); n += 1 + found.size() / kSample, ++asked) {
        const Comparison& first = found[n];
        const Projection there = first.target->projection * plane.reflection() * first.view->pose;
        const Comparison rival = look_for(*first.view, *first.tile, plane, {{first.target, there}});
        // Far along the normal, any plane puts the image at about the same pixel.
        if (!rival.target || (rival.pixel - first.pixel).norm() < Swatch::kHalf) continue;
        ++seen;
        matched += rival.correlation > (limits_.correlation[0] + limits_.correlation[1]) / 2;
      }
      if (2 * matched > seen && 4 * matched > asked) return true;
    }
    return false;
  }

  template <class Use>
  void compare(const View& own, const Plane& plane, float least_contrast, Use use) const {
    const std::vector<Target> targets = targets_of(own, plane);
    for (const Tile& tile : own.picture->tiles)
      if (tile.swatch.contrast() >= least_contrast)
        if (const Comparison found = look_for(own, tile, plane, targets); found.verdict != kUnseen)
          use(found);
  }

  Comparison look_for(const View& own, const Tile& tile, const Plane& plane,
                      const std::vector<Target>& targets) const {
    const Vector3f point = own.world(tile);
    const float behind = plane.behind(point), depth = 1 / tile.centre[3];
    const float own_margin = limits_.margin(depth);
    if (std::fabs(behind) < 2 * own_margin) return {};  // it would be its own image
    const Vector3f image = point - 2 * behind * plane.normal;
    Comparison found{kUnseen, 0, 0, behind > 0 ? image : point, &own, &tile};
    Warp best{};
    float least_distortion = limits_.scale;
    for (const Target& target : targets) {
      const Vector3f q = target.projection * tile.centre;
      const int side = side_of(*target.view->picture, q, tile.centre[3], own_margin, behind < 0);
      if (side > 0 || (side < 0 && best.picture)) continue;
      const Vector3f eye = (behind > 0 ? own : *target.view).eye();
      const Vector3f ray = (behind > 0 ? point : image) - eye;
      const Vector3f glass = eye - ray * (plane.behind(eye) / plane.normal.dot(ray));
      // The robot's own image has no original in any view.
      const bool robot = (found.original - eye).head<2>().norm() < limits_.body_radius;
      if (glass[2] > limits_.top || (robot && side < 0)) continue;
      if (side < 0) {
        found.verdict = kConflicts;
      } else {
        const Warp warp{target.view->picture.get(), q, target.projection * tile.across,
                        target.projection * tile.down};
        const float distortion = warp.distortion();
        if (!(distortion < least_distortion && wholly_seen(warp, tile, own_margin, behind < 0)))
          continue;
        best = warp, least_distortion = distortion;
        found.target = target.view, found.pixel = q.head<2>() / q[2];
      }
      found.along = plane.along(glass);
    }
    if (best.picture) judge_colours(own, tile, plane, best, found);
    return found;
  }

  // -1 if the picture sees through the point, 0 if it shows a surface there, and otherwise 1.
  int side_of(const Picture& picture, const Vector3f& q, float inverse, float own_margin,
              bool in_glass) const {
    if (!(q[2] > 0)) return 1;
    const float scale = 1 / q[2], u = q[0] * scale, v = q[1] * scale;
    if (!picture.contains(u, v)) return 1;
    const auto [nearest, farthest] = picture.span(u, v);
    const float z = q[2] / inverse, margin = own_margin + limits_.margin(z);
    // Much of what a mirror shows is too far off for depth, but not for colour.
    if (nearest == 0 && farthest == 0) return !(in_glass && z > limits_.sure_range);
    if (nearest < 0 || z > farthest + margin) return 1;
    if (nearest == 0) return z < farthest - margin;
    return z > nearest - margin ? 0 : z < nearest - 2 * margin ? -1 : 1;
  }

  bool wholly_seen(const Warp& warp, const Tile& tile, float own_margin, bool in_glass) const {
    for (float j : {-Swatch::kHalf, Swatch::kHalf})
      for (float i : {-Swatch::kHalf, Swatch::kHalf})
        if (side_of(*warp.picture, warp.centre + i * warp.across + j * warp.down,
                    tile.centre[3] + i * tile.across[3] + j * tile.down[3], own_margin, in_glass))
          return false;
    return true;
  }

  // Exposure differs between views, and glass takes some light, so brightness does not count.
  void judge_colours(const View& own, const Tile& tile, const Plane& plane, const Warp& warp,
                     Comparison& found) const {
    const Swatch &ours = tile.swatch, theirs = warp.sample();
    const auto tint = [](const Swatch& each) { return (each.mean / (each.mean.sum() + 1)).eval(); };
    const auto [faint, strong] = std::minmax({ours.contrast(), theirs.contrast()});
    found.correlation = ours.correlation(theirs);
    found.verdict = kAgrees;
    if ((tint(ours) - tint(theirs)).norm() > limits_.tint ||
        (strong > limits_.contrast[1] && found.correlation < limits_.correlation[0]))
      found.verdict = kConflicts;
    if (found.verdict == kConflicts || faint < limits_.contrast[0]) return;
    if (found.correlation < limits_.correlation[1]) return;
    // Skirting, and boards that run through a doorway, look the same a little farther on.
    const Eigen::Matrix3f R = own.rotation();
    const Vector3f on = is_level(own, tile) ? Vector3f(R.transpose() * plane.normal)
                                            : Vector3f(tile.normal().cross(R.row(2).transpose()));
    const Eigen::Vector2f shift =
        Swatch::kHalf * (on.head<2>() - on[2] * tile.centre.head<2>()).normalized();
    for (float sign : {-1, 1})
      if (ours.correlation(warp.sample(sign * shift[0], sign * shift[1])) >
          found.correlation - limits_.distinctness)
        return;
    found.verdict = kMatches;
  }

  const MatchLimits limits_;
  std::vector<View> views_;
};

}  // namespace cbknn::grid
