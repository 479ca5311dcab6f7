// One depth image in the floor's frame: what each pixel shows, and what the rays pass through.
#pragma once

#include "grid/floor.h"

namespace cbknn::grid {

namespace py = pybind11;
using ground::Array;
using ground::Point;

struct TrenchLimits {
  std::array<float, 2> widths;
  float least_dip, least_fall, least_score, resolved_span;
};

// The grid's settings, and the limits that navigation/thresholds.py explains.
struct Limits {
  float resolution, min_height, max_height, max_range;
  float least_drop, inverse_noise, clearing_margin, bearing_step, max_slope, least_incidence;
  std::array<float, 2> sure_range;
  float baseline, border_share, longest_span;
  int least_pixels;
  TrenchLimits trench;
};

// The floor's height at each place. The camera is over the origin.
class Heights {
 public:
  // A cell with no floor of its own is no higher than the last floor on the way to it. Otherwise a
  // step beside a ramp would be measured from the ramp.
  Heights(const Array<float>& heights, const Array<bool>& unseen, std::array<int, 2> corner,
          float cell)
      : cells_(heights.data(), heights.data() + heights.size()),
        corner_(corner),
        per_metre_(1 / cell) {
    if (heights.ndim() != 2 || heights.size() == 0 || unseen.size() != heights.size())
      throw std::invalid_argument("expected a grid");
    rows_ = int(heights.shape(0)), columns_ = int(heights.shape(1));
    for (int i = 0; i < int(cells_.size()); ++i) {
      const float x = (i % columns_ + corner[0] + 0.5f) * cell;
      const float y = (i / columns_ + corner[1] + 0.5f) * cell;
      const float step = cell / std::max(std::fabs(x), std::fabs(y));
      int before = i;
      for (float share = 1; unseen.data()[before] && share > 0;)
        share = std::max(share - step, 0.f), before = index(share * x, share * y);
      cells_[i] = std::min(cells_[i], heights.data()[before]);
    }
  }

  float at(float x, float y) const { return cells_[index(x, y)]; }

 private:
  int index(float x, float y) const {
    const auto along = [this](float metres, int axis, int count) {  // NaN gives zero
      return int(std::min(std::max(0.f, metres * per_metre_ - corner_[axis]), count - 1.f));
    };
    return along(y, 1, rows_) * columns_ + along(x, 0, columns_);
  }

  std::vector<float> cells_;
  std::array<int, 2> corner_;
  float per_metre_;
  int rows_, columns_;
};

// A pixel is ground within `min_height` of the floor, and standing or sunken beyond that. One
// that lies past the floor's end is dropped, whatever its height. A hole is a speck if it is short
// in its row or its column.
enum Kind : uint8_t { kIgnored, kHole, kSpeck, kGround, kStanding, kSunken, kDropped };

class Sight {
  const Array<float> depth_;  // which `view` points into

 public:
  // A depth of zero is a hole, and a negative one is masked. `projection` undoes `lifting`.
  Sight(const Array<float>& depth, const Array<float>& lifting, const Array<float>& projection,
        const Heights& floor, const Limits& limits)
      : depth_(depth),
        view(depth_, lifting),
        floor(floor),
        limits(limits),
        kinds(depth.size()),
        points(depth.size()),
        nearest_(depth.size()) {
    if (projection.size() != 12) throw std::invalid_argument("expected a 3x4 matrix");
    std::copy_n(projection.data(), 12, K_.begin());
    for (int v = 0, i = 0; v < view.height; ++v)
      for (int u = 0; u < view.width; ++u, ++i) {
        const float z = view.depth[i];
        kinds[i] = z == 0 ? kHole : kIgnored;
        if (!(z > 0)) continue;
        const float above = height(points[i] = view.point(u, v, z));
        kinds[i] = std::fabs(above) < limits.min_height ? kGround : above > 0 ? kStanding : kSunken;
        farthest = std::max(farthest, z);
      }
    find_nearest();
  }

  float height(const Point& p) const { return p[2] - floor.at(p[0], p[1]); }
  float focal_length() const { return 1 / std::hypot(view.P[0], view.P[4], view.P[8]); }

  // A point's (uz, vz, z). With a weight of zero it is a direction.
  Point projected(const Point& p, float weight = 1) const {
    Point q;
    for (int i = 0; i < 3; ++i) {
      const float* row = &K_[4 * i];
      q[i] = row[0] * p[0] + row[1] * p[1] + row[2] * p[2] + row[3] * weight;
    }
    return q;
  }

  // The index of the pixel at (uz, vz, z), or -1.
  int pixel(const Point& q) const {
    const float u = q[0] + 0.5f * q[2], v = q[1] + 0.5f * q[2];
    if (!(u >= 0 && v >= 0 && u < view.width * q[2] && v < view.height * q[2])) return -1;
    return std::min(int(v / q[2]), view.height - 1) * view.width +
           std::min(int(u / q[2]), view.width - 1);
  }

  // How far a depth must differ from this one to be another surface.
  float margin(float z) const { return limits.resolution + limits.clearing_margin * z * z; }

  // The neighbouring pixels must agree, so that a ray beside an edge does not eat into it.
  bool sees_through(int pixel, float z) const {
    const float nearest = nearest_[pixel];
    return !silent(pixel) && nearest - margin(std::min(nearest, limits.max_range)) > z;
  }
  bool hides(int pixel, float z) const {
    return view.depth[pixel] > 0 && view.depth[pixel] < z - margin(z);
  }
  // Neither the pixel nor a neighbour has a depth or a mask.
  bool silent(int pixel) const { return nearest_[pixel] == INFINITY; }

  // Within the height band and this depth: x, y and the height over the floor.
  std::vector<Point> standing(float reach) const {
    std::vector<Point> found;
    for (size_t i = 0; i < kinds.size(); ++i)
      if (kinds[i] == kStanding && view.depth[i] <= reach)
        if (const float above = height(points[i]); above < limits.max_height)
          found.push_back({points[i][0], points[i][1], above});
    return found;
  }

  // Of every `stride`-th pixel, if it has depth. Those past the range are drawn in to it.
  std::vector<Point> returns(int stride) const {
    std::vector<Point> found;
    for (int i = 0; i < int(kinds.size()); i += std::max(stride, 1))
      if (const float z = view.depth[i]; z > 0)
        found.push_back(z <= limits.max_range
                            ? points[i]
                            : view.point(i % view.width, i / view.width, limits.max_range));
    return found;
  }

  const ground::View view;
  const Heights floor;
  const Limits limits;
  std::vector<Kind> kinds;
  std::vector<Point> points;
  float farthest = 0;

 private:
  void find_nearest() {
    const int width = view.width, count = int(nearest_.size());
    std::vector<float> own(count), rows(count);
    for (int i = 0; i < count; ++i) own[i] = view.depth[i] == 0 ? INFINITY : view.depth[i];
    for (int first = 0; first < count; first += width)
      for (int i = first, last = first + width - 1; i <= last; ++i)
        rows[i] = std::min({own[std::max(i - 1, first)], own[i], own[std::min(i + 1, last)]});
    for (int i = 0; i < count; ++i)
      nearest_[i] = std::min(
          {rows[i < width ? i : i - width], rows[i], rows[i + width < count ? i + width : i]});
  }

  std::vector<float> nearest_;
  std::array<float, 12> K_;
};

}  // namespace cbknn::grid
