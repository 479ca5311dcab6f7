// Where the floor ends in one depth image: at a drop, a trench, or something that returns no depth.
//
// Each bearing is followed outward from under the camera. A gap is a run of pixels that should show
// the floor, and show nothing or something under it.
#pragma once

#include "grid/trenches.h"

namespace cbknn::grid {

class GapFinder {
 public:
  // Holes that the camera itself makes become ignored pixels, and proven reflections become ground.
  explicit GapFinder(Sight& sight)
      : sight_(sight),
        limits_(sight.limits),
        eye_(sight.view.P[11]),
        // A camera that measures nothing farther away may have reached the end of its range.
        reach_(std::min(std::max(0.9f * sight.farthest, limits_.sure_range[1]), limits_.max_range)),
        trenches_(sight) {
    if (!sight.farthest) return;  // a blind camera shows nothing
    const int width = sight.view.width, height = sight.view.height;
    const float shadow = limits_.baseline * sight.focal_length();
    for (int v = 0; v < height; ++v) excuse_holes(v * width, 1, width, shadow);
    for (int u = 0; u < width; ++u) excuse_holes(u, width, height, 0);
    const float step = std::max(1 / sight.focal_length(), 1e-3f);
    for (float angle = kPi / 2; angle > step; angle -= step)
      dips_.push_back({std::cos(angle), std::sin(angle), 1 / std::tan(angle + step)});
    for (float bearing = -kPi; bearing < kPi; bearing += limits_.bearing_step)
      follow(bearing), trenches_.end_stretch(bearing);
    for (const auto& [pixel, point] : reflections_)
      sight.kinds[pixel] = kGround, sight.points[pixel] = point;
    for (int pixel : beyond_) sight.kinds[pixel] = kDropped;
    for (const auto& crossing : trenches_.crossings()) mark(crossing);
    // A shaft whose walls go on above the floor looks just like a reflection. It is taken for one
    // only if the floor is seen to reflect elsewhere.
    if (polished_ < limits_.least_pixels) edges.insert(edges.end(), shafts_.begin(), shafts_.end());
  }

  // At the image's border, what makes a gap may be nearer. A trench is marked from side to side.
  enum Edge { kAtBorder, kEdge, kTrench };
  // x and y where a gap begins, and its Edge.
  std::vector<Point> edges;

 private:
  static constexpr float kPi = 3.14159265f;
  struct Dip {
    float along, down;
    float run_before;  // along / down, of the last one
  };
  struct Gap {
    Point start;
    bool after_floor = false;
    int pixels = 0, steep = 0, holes = 0, real = 0;
    float last_sunken = 0;
    // Where the present run of holes began, and the tallest thing that any run could hide.
    float hole_begins = 0, tallest = 0;
    // Pixels, and where their rays meet the floor's level.
    std::vector<std::pair<int, Point>> sunken, mirrored;
  };

  // Along one row or column: specks, a stereo camera's shadows, and the border of its field.
  void excuse_holes(int first, int stride, int count, float shadow) {
    const auto depth = [&](int n) { return sight_.view.depth[first + n * stride]; };
    for (int begin = 0, end; begin < count; begin = end + 1) {
      for (end = begin; end < count && depth(end) == 0;) ++end;
      if (end == begin) continue;
      float longest = limits_.border_share * count;
      if (begin > 0 && end < count)
        longest = limits_.least_pixels + shadow * std::fabs(1 / depth(begin - 1) - 1 / depth(end));
      const bool speck = begin > 0 && end < count && end - begin <= limits_.least_pixels;
      for (int n = begin; n < end && end - begin <= longest; ++n)
        if (Kind& kind = sight_.kinds[first + n * stride]; kind != kIgnored)
          kind = speck ? kSpeck : kIgnored;
    }
  }

  void follow(float bearing) {
    const float x = std::cos(bearing), y = std::sin(bearing);
    const Point out = sight_.projected({x, y, 0}, 0), up = sight_.projected({0, 0, 1}, 0);
    // The last floor was at `level`. It cannot have sunk under `top`, less its slope from the
    // camera.
    float level = 0, top = 0, lowest = 0;
    bool after_floor = false, behind_something = false;
    Gap gap;
    const auto ray_at = [&](const Dip& dip) {
      Point ray;
      for (int i = 0; i < 3; ++i) ray[i] = dip.along * out[i] - dip.down * up[i];
      return ray;
    };
    // Most rays miss the image, so look for it in strides.
    constexpr size_t kStride = 12;
    size_t n = 0;
    while (n + kStride < dips_.size() && sight_.pixel(ray_at(dips_[n + kStride])) < 0) n += kStride;
    for (bool entered = false; n < dips_.size(); ++n) {
      const Dip& dip = dips_[n];
      const Point ray = ray_at(dip);
      const int pixel = sight_.pixel(ray);
      if (pixel < 0 && entered) break;
      if (pixel < 0) continue;
      entered = true;
      const Kind kind = sight_.kinds[pixel];
      const float measured = sight_.view.depth[pixel], height = sight_.points[pixel][2];
      if (!gap.last_sunken) lowest = top - limits_.max_slope * (eye_ - level) * dip.run_before;
      const bool low = kind == kGround || kind == kSunken;
      // Past a drop, noise must not let the lower floor pass for this one.
      const float least_drop = limits_.least_drop / (gap.real >= limits_.least_pixels ? 2 : 1);
      const bool sunken = low && height < lowest - least_drop;
      // A trench's rim seems to stand, where its bottom has passed for floor.
      if (low || (kind == kStanding && height < limits_.min_height))
        trenches_.add(pixel);
      else if (kind == kStanding || measured < 0)
        trenches_.end_stretch(bearing);
      if (kind == kStanding || measured < 0) {
        if (gap.pixels) close(gap, false);
        after_floor = false, behind_something = true;
      } else if (low && !sunken) {
        // Past a reflection the depth jumps back to the floor. Up a shaft's wall it does not.
        if (gap.pixels) close(gap, sight_.hides(pixel, gap.last_sunken));
        after_floor = true, behind_something = false, level = height;
        top = std::max(top, level + limits_.max_slope * (eye_ - level) * dip.along / dip.down);
      } else if (kind != kIgnored && kind != kSpeck && !behind_something && level < eye_) {
        const float length = (eye_ - level) / dip.down, z = length * ray[2];
        const Point place{x * dip.along * length, y * dip.along * length, level};
        if (!gap.pixels && z > limits_.max_range) return;
        if (!gap.pixels++) gap.start = place, gap.after_floor = after_floor;
        const bool steep = dip.down > limits_.least_incidence;
        if (sunken) {
          gap.steep += steep, gap.last_sunken = measured, gap.hole_begins = 0;
          gap.sunken.emplace_back(pixel, place);
          look_in_the_mirror(gap, pixel, place);
        } else {
          const bool expected = steep && z < reach_ && (after_floor || z > limits_.sure_range[0]);
          gap.holes += expected;
          if (expected && !gap.hole_begins) gap.hole_begins = dip.along * length;
          if (gap.hole_begins)
            gap.tallest =
                std::max(gap.tallest, eye_ - level - gap.hole_begins * dip.down / dip.along);
        }
      }
    }
    if (gap.pixels) close(gap, false);
  }

  // A reflection has its original as far above the floor. If that place is empty, it is real.
  void look_in_the_mirror(Gap& gap, int pixel, const Point& place) const {
    const Point& p = sight_.points[pixel];
    const Point q = sight_.projected({p[0], p[1], 2 * place[2] - p[2]});
    const int original = sight_.pixel(q);
    if (original < 0) return;
    const float slack = sight_.margin(q[2]);  // both depths are noisy
    if (sight_.sees_through(original, q[2] + slack))
      ++gap.real;
    else if (sight_.view.depth[original] > 0 && !sight_.hides(original, q[2] - slack))
      gap.mirrored.emplace_back(pixel, place);
  }

  void close(Gap& gap, bool floor_resumes) {
    const int least = limits_.least_pixels;
    const bool drop = gap.real >= least && 4 * gap.real > int(gap.mirrored.size());
    const Point edge{gap.start[0], gap.start[1],
                     float(drop || gap.after_floor ? kEdge : kAtBorder)};
    if (drop || !floor_resumes)
      for (const auto& [pixel, place] : gap.sunken) beyond_.push_back(pixel);
    if (drop) mark_if_narrow(gap);
    if (drop || (gap.holes >= least && gap.tallest >= limits_.least_drop)) {
      edges.push_back(edge);
    } else if (floor_resumes && !gap.real) {
      polished_ += gap.pixels >= least;
      reflections_.insert(reflections_.end(), gap.mirrored.begin(), gap.mirrored.end());
    } else if (!floor_resumes && gap.last_sunken && gap.steep + gap.holes >= least) {
      shafts_.push_back(edge);
    }
    gap = Gap();
  }

  // A bearing may run along a trench, and never cross it.
  void mark_if_narrow(const Gap& gap) {
    const Point* last = nullptr;
    for (const auto& [pixel, place] : gap.sunken) {
      if (last && std::hypot(place[0] - (*last)[0], place[1] - (*last)[1]) < limits_.resolution / 2)
        continue;
      last = &place;
      if (sight_.projected(place)[2] > limits_.max_range) continue;
      const float width = trenches_.width_at(place);
      if (width >= limits_.trench.widths[0] && width <= limits_.trench.widths[1])
        edges.push_back({place[0], place[1], kTrench});
    }
  }

  void mark(const TrenchFinder::Crossing& crossing) {
    const float x = std::cos(crossing.bearing), y = std::sin(crossing.bearing);
    const float length = crossing.end - crossing.begin;
    const int steps = 1 + int(std::min(2 * length / limits_.resolution, 1e3f));
    for (int n = 0; n <= steps; ++n) {
      const float range = crossing.begin + length * n / steps;
      edges.push_back({x * range, y * range, kTrench});
    }
    for (int pixel : crossing.pixels) sight_.kinds[pixel] = kDropped;
  }

  Sight& sight_;
  const Limits& limits_;
  const float eye_, reach_;
  TrenchFinder trenches_;
  std::vector<Dip> dips_;
  std::vector<Point> shafts_;
  std::vector<std::pair<int, Point>> reflections_;
  std::vector<int> beyond_;
  int polished_ = 0;
};

}  // namespace cbknn::grid
