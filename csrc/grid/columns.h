// What one depth image shows of the column over each cell: its floor, and the layers of the band.
#pragma once

#include "grid/sight.h"

namespace cbknn::grid {

// Bits from the lowest layer up. The one after them stands for the floor.
constexpr int kLayers = 15;
constexpr uint16_t kFloor = 1 << kLayers;

struct Column {
  // Rays passed through the layer, or measured the floor.
  uint16_t clear;
  // The floor was measured, but something nearer hid the layer. A layer with both bits is silent:
  // it was in view and returned no depth. That alone is noted without the floor too.
  // The floor's bit alone says that it returned no depth from near enough to show a narrow trench.
  // With both bits it was measured, but from too far for that.
  uint16_t hidden;
};

class ColumnSurvey {
 public:
  // Cell (0, 0) starts at the frame's origin, and `corner` is the first of `columns`. `holes` are
  // the pixels that lie in a patch without depth.
  ColumnSurvey(const Sight& sight, const bool* holes, Column* columns, std::array<int, 2> corner,
               std::array<int, 2> size)
      : sight_(sight),
        limits_(sight.limits),
        columns_(columns),
        corner_(corner),
        size_(size),
        focal_length_(sight.focal_length()) {
    std::fill_n(columns, size[0] * size[1], Column{});
    cover_floor();
    uncover(holes);
    thickness_ = (limits_.max_height - limits_.min_height) / kLayers;
    rise_ = sight.projected({0, 0, thickness_}, 0);
    layer_pixels_ = thickness_ * focal_length_;
    for (int row = 0; row < size[1]; ++row)
      for (int column = 0; column < size[0]; ++column)
        look_up(*columns++, (corner[0] + column + 0.5f) * limits_.resolution,
                (corner[1] + row + 0.5f) * limits_.resolution);
  }

 private:
  // The surface between a pixel and the three before and above it.
  struct Quad {
    float across = 0, down = 0;
    bool level = false, steep = false;
  };

  std::array<int, 4> corners(int pixel) const {
    const int width = sight_.view.width;
    return {pixel - width - 1, pixel - width, pixel - 1, pixel};
  }

  Quad quad(int pixel) const {
    const auto pixels = corners(pixel);
    bool ground = true;
    for (int each : pixels) {
      if (sight_.kinds[each] != kGround && sight_.kinds[each] != kDropped) return {};
      ground &= sight_.kinds[each] == kGround;
    }
    const Point &a = sight_.points[pixels[0]], &b = sight_.points[pixels[1]];
    const Point &c = sight_.points[pixels[2]], &d = sight_.points[pixels[3]];
    const auto span = [](const Point& p, const Point& q) {
      return (p[0] - q[0]) * (p[0] - q[0]) + (p[1] - q[1]) * (p[1] - q[1]);
    };
    const float across = std::sqrt(std::max(span(a, b), span(c, d)));
    const float down = std::sqrt(std::max(span(a, c), span(b, d))), length = std::max(across, down);
    const auto [low, high] = std::minmax({a[2], b[2], c[2], d[2]});
    const float z = sight_.view.depth[pixel], excess = high - low - limits_.max_slope * length;
    const float noise = limits_.inverse_noise * z * std::fabs(sight_.view.P[11] - low);
    // Noise must not let the foot of a wall pass for floor.
    const bool level = excess <= noise && 2 * (high - low) <= length;
    ground &= sight_.height(d) > -limits_.least_drop;
    return {across, down,
            ground && level && length <= limits_.longest_span && z <= limits_.max_range,
            excess > 2 * noise};
  }

  // Far pixels lie many cells apart. The floor between four is measured if they are close and
  // level, and none is on a riser: from afar, the pixels of a stair's risers lie on a gentle slope.
  void cover_floor() {
    const int width = sight_.view.width, height = sight_.view.height;
    std::vector<Quad> quads(width * (height + 1) + 1);
    for (int v = 1; v < height; ++v)
      for (int i = v * width + 1; i < (v + 1) * width; ++i) quads[i] = quad(i);
    for (int i = width; i < width * height; ++i) {
      if (!quads[i].level) continue;
      bool by_a_riser = false;
      if (std::max(quads[i].across, quads[i].down) > limits_.resolution)
        for (int step : {-width, -1, 1, width}) by_a_riser |= quads[i + step].steep;
      if (!by_a_riser) cover(corners(i), quads[i].across, quads[i].down);
    }
  }

  void cover(const std::array<int, 4>& pixels, float across, float down) {
    const Point &a = sight_.points[pixels[0]], &b = sight_.points[pixels[1]];
    const Point &c = sight_.points[pixels[2]], &d = sight_.points[pixels[3]];
    const float per_metre = 1 / limits_.resolution;
    // The flattest rays that may find a trench often miss it.
    const bool coarse = !resolves(d, sight_.view.depth[pixels[3]], 1.5f);
    const int nu = 1 + int(2 * across * per_metre), nv = 1 + int(2 * down * per_metre);
    for (int j = 0; j < nv; ++j)
      for (int i = 0; i < nu; ++i) {
        const float s = (i + 0.5f) / nu, t = (j + 0.5f) / nv;
        const auto between = [&](int k) {
          const float first = a[k] + s * (b[k] - a[k]), second = c[k] + s * (d[k] - c[k]);
          return first + t * (second - first);
        };
        set(between(0), between(1), {kFloor, uint16_t(coarse * kFloor)});
      }
  }

  // A trench that returns no depth may be so narrow that each of its cells holds some floor too.
  void uncover(const bool* holes) {
    const int width = sight_.view.width;
    const float eye = sight_.view.P[11];
    for (int i = 0; i < int(sight_.kinds.size()); ++i) {
      if (!holes[i]) continue;
      const auto [x, y, height] = sight_.view.point(i % width, i / width, 1);
      const float fall = eye - height;
      if (fall < limits_.least_incidence * std::sqrt(x * x + y * y + fall * fall)) continue;
      const float floor = sight_.floor.at(x * eye / fall, y * eye / fall), z = (eye - floor) / fall;
      const bool expected = sight_.kinds[i] != kIgnored && z > limits_.sure_range[0];
      const bool missing = expected && resolves({x * z, y * z, floor}, z, 1);
      set(x * z, y * z, {0, uint16_t(missing * kFloor)});
    }
  }

  // Whether a narrow trench would show at this place on the floor, which is at this depth.
  bool resolves(const Point& p, float z, float fall_margin) const {
    const float range = std::sqrt(p[0] * p[0] + p[1] * p[1]), down = sight_.view.P[11] - p[2];
    const float pixel = z * z / (down * focal_length_), noise = limits_.inverse_noise * z * range;
    return down >= fall_margin * limits_.trench.least_fall * range &&
           pixel + 2 * noise <= limits_.trench.resolved_span;
  }

  void set(float x, float y, const Column& column) {
    x = x / limits_.resolution - corner_[0], y = y / limits_.resolution - corner_[1];
    if (x >= 0 && y >= 0 && x < size_[0] && y < size_[1])
      columns_[int(y) * size_[0] + int(x)] = column;
  }

  bool in_shadow(const Point& q) const {
    for (float aside : {-q[2], 0.f, q[2]})
      if (const int pixel = sight_.pixel({q[0] + aside, q[1], q[2]}); pixel >= 0)
        if (sight_.kinds[pixel] == kStanding && sight_.hides(pixel, q[2])) return true;
    return false;
  }

  void look_up(Column& column, float x, float y) const {
    enum { kPassed = 1, kSilent = 2, kHidden = 4, kUnseen = 8 };
    const Point foot = sight_.projected({x, y, sight_.floor.at(x, y) + limits_.min_height});
    const auto look = [&](float layer) -> int {
      const Point q{foot[0] + layer * rise_[0], foot[1] + layer * rise_[1],
                    foot[2] + layer * rise_[2]};
      const int pixel = q[2] <= limits_.max_range ? sight_.pixel(q) : -1;
      if (pixel < 0) return kUnseen;
      if (sight_.sees_through(pixel, q[2])) return kPassed;
      return sight_.silent(pixel) ? kSilent : sight_.hides(pixel, q[2]) ? kHidden : kUnseen;
    };
    // A look takes in three pixels, so that a thin board in a near layer is not missed.
    const int looks = 1 + int(layer_pixels_ / (3 * std::max(foot[2], limits_.sure_range[0])));
    // At an obstacle's outline, half of the cell may be in view and its column not.
    const float below = -limits_.min_height / thickness_;
    if (column.clear && in_shadow({foot[0] + below * rise_[0], foot[1] + below * rise_[1],
                                   foot[2] + below * rise_[2]}))
      column = {};
    const bool floor = column.clear;
    for (int layer = 0, bottom = look(0), top; layer < kLayers; ++layer, bottom = top) {
      int found = bottom | (top = look(layer + 1));
      for (int n = 1; n < looks && !(found & kUnseen); ++n) found |= look(layer + float(n) / looks);
      // So near, a surface that was measured once would be measured again.
      if (floor && found < kHidden && foot[2] < limits_.sure_range[1]) found = kPassed;
      const uint16_t bit = 1 << layer;
      if (found < kHidden) column.clear |= bit;
      if ((found != kPassed && found < kHidden) || (floor && found & kHidden)) column.hidden |= bit;
    }
  }

  const Sight& sight_;
  const Limits& limits_;
  Column* columns_;
  std::array<int, 2> corner_, size_;
  const float focal_length_;
  Point rise_;
  float thickness_, layer_pixels_;
};

}  // namespace cbknn::grid
