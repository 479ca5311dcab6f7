// Trenches in one depth image: drains and gaps, with floor on both sides.
//
// A narrow trench shows only a strip of its far wall, too short to count as a drop. But a ray that
// meets this wall has passed under the floor's level, so there is no floor along that part of it.
#pragma once

#include "grid/sight.h"

namespace cbknn::grid {

// The floor along one bearing, as a straight line through the samples that it holds.
class FloorLine {
 public:
  // A weight of -1 takes a sample out again.
  void add(double range, double height, int weight = 1) {
    const double terms[] = {1, range, height, range * range, range * height, height * height};
    for (int k = 0; k < 6; ++k) sums_[k] += weight * terms[k];
  }

  struct Fit {
    float range, height, slope;
    // Of a height about the line: the sensor's noise, or the floor's roughness if that is more.
    float deviation;

    float at(float other) const { return height + slope * (other - range); }
  };

  // Samples that are too few or too noisy to show a slope count as level.
  Fit fit(float noise) const {
    const auto [n, r, h, rr, rh, hh] = sums_;
    const double spread = rr - r * r / n, lean = rh - r * h / n;
    const double slope = lean / (spread + noise * noise / (kUsualSlope * kUsualSlope));
    const double squares = hh - h * h / n - slope * (2 * lean - slope * spread);
    return {float(r / n), float(h / n), float(slope),
            float(std::sqrt(std::max(squares / n, double(noise * noise))))};
  }

 private:
  static constexpr double kUsualSlope = 0.03;
  std::array<double, 6> sums_{};
};

class TrenchFinder {
 public:
  explicit TrenchFinder(const Sight& sight)
      : sight_(sight), limits_(sight.limits.trench), eye_(sight.view.P[11]) {}

  // The next pixel outward, unless it shows an obstacle.
  void add(int pixel) {
    if (!samples_.empty() && samples_.back().pixel == pixel) return;
    const auto [x, y, height] = sight_.points[pixel];
    const float depth = sight_.view.depth[pixel];
    if (height < eye_)
      samples_.push_back(
          {pixel, std::sqrt(x * x + y * y), height, sight_.limits.inverse_noise * depth});
  }

  // Searches the pixels since the last call. Bearings come in rising order.
  void end_stretch(float bearing) {
    FloorLine line;
    for (int first = 0, n = 0; n < int(samples_.size()); ++n) {
      if (n - first >= kRim)
        if (const int rim = cross(bearing, n, line.fit(height_noise(n - 1))))
          line = {}, first = n = rim;
      line.add(samples_[n].range, samples_[n].height);
      for (; n - first >= kRim && samples_[n].range - samples_[first].range > kFitted; ++first)
        line.add(samples_[first].range, samples_[first].height, -1);
    }
    samples_.clear();
  }

  // Where one bearing passes over a trench.
  struct Crossing {
    float bearing, begin, end;
    std::vector<int> pixels;
  };

  // Those of the trenches that stand out from the noise, and are wide enough to catch a wheel.
  std::vector<Crossing> crossings() const {
    std::vector<Crossing> found;
    for (const Trench& trench : trenches_)
      if (trench.score >= limits_.least_score && mean_width(trench) >= limits_.widths[0])
        found.insert(found.end(), trench.crossings.begin(), trench.crossings.end());
    return found;
  }

  // Of a gap at this place on the floor's level, at right angles to its bearing. It is infinite
  // unless the floor is in view on both sides, no farther apart than in the widest trench.
  float width_at(const Point& place) const {
    constexpr float kStep = 0.015f;
    const float scale = kStep / std::hypot(place[0], place[1]);
    const float level = sight_.limits.least_drop / 2;
    float width = -kStep;
    for (int side : {-1, 1}) {
      Point rim = place;
      do {
        if ((width += kStep) > limits_.widths[1]) return INFINITY;
        rim[0] -= side * scale * place[1], rim[1] += side * scale * place[0];
      } while (!(rise_at(rim) > -level));
      // A wall passes through that level too, but is higher farther on and lower nearer by.
      const auto floor_at = [&](float share) {
        return std::fabs(rise_at({share * rim[0], share * rim[1], rim[2]})) < level;
      };
      const float shift = 3 * level / eye_;
      if (!floor_at(1 + shift) && !floor_at(1 - shift)) return INFINITY;
    }
    return width;
  }

 private:
  // Samples of the floor on each side, and the metres of it that are fitted on the near side.
  static constexpr int kRim = 3;
  static constexpr float kFitted = 0.3f;
  // Deviations under the floor at which a sample is low, and the most that one bearing scores.
  static constexpr float kLow = 1.75f, kMostScore = 3;
  // A trench goes on past this many bearings that miss it.
  static constexpr int kMissed = 4;

  struct Sample {
    int pixel;
    float range, height;
    float noise;  // as a share of the ray's length
  };
  struct Trench {
    std::vector<Crossing> crossings;
    float score = 0;
  };

  float height_noise(int n) const { return samples_[n].noise * (eye_ - samples_[n].height); }

  // If a trench begins at this sample, notes it and returns the first sample of its far rim.
  int cross(float bearing, int first, const FloorLine::Fit& floor) {
    const int count = int(samples_.size());
    const auto dip = [&](int n) { return floor.at(samples_[n].range) - samples_[n].height; };
    const float low = std::max(kLow * floor.deviation, limits_.least_dip / 2);
    int rim = first;
    float deepest = 0, farthest = 0;
    for (; rim < count && dip(rim) > std::max(low, std::min(deepest, limits_.least_dip)); ++rim)
      deepest = std::max(deepest, dip(rim)), farthest = std::max(farthest, samples_[rim].range);
    if (deepest < limits_.least_dip || rim == count) return 0;

    // The far wall must rise from the depth of a drop, or else from the lowest place in view. A
    // hollow that shows a shallow bottom can be driven through.
    const float least_drop = sight_.limits.least_drop;
    int foot = first;
    while (dip(foot) < 0.75f * deepest) ++foot;
    for (int n = foot; n < rim; ++n)
      if (dip(n) > least_drop) foot = n;
    const float wall = samples_[foot].range;
    if (deepest < least_drop && eye_ - floor.at(wall) < limits_.least_fall * wall) return 0;
    if (has_original(samples_[foot].pixel, dip(foot))) return 0;
    const float begin = (entry(first - 1, floor) + entry(first, floor)) / 2;
    if (!(begin > 0 && begin < wall)) return 0;
    const float noise = 3 * samples_[rim].noise * wall;
    const float pixel = entry(rim, floor) - entry(rim - 1, floor);
    // Far noise must not excuse a stretch of shallow bottom.
    const float slack = deepest < least_drop ? std::min(noise, limits_.widths[0]) : noise;
    if (samples_[rim].range - wall > (wall - begin) / 4 + std::min(pixel, wall - begin) + slack)
      return 0;
    // Past a reflection the depth jumps back.
    if (farthest - samples_[rim].range > (samples_[rim].range - begin) / 4 + noise) return 0;

    // Behind the wall the floor goes on.
    int behind = rim;
    while (behind < count && samples_[behind].range < wall + limits_.widths[0]) ++behind;
    if (behind + kRim > count || wall > sight_.limits.max_range) return 0;
    float step = 0;
    for (int n = behind; n < behind + kRim; ++n) step += dip(n) / kRim;
    if (std::fabs(step) > std::min(deepest, least_drop) / 2) return 0;

    Crossing crossing{bearing, begin, wall, {}};
    // A long crossing is one at a slant, or one of a pit.
    if (const float middle = (begin + wall) / 2; wall - begin > limits_.widths[1])
      if (width_at({middle * std::cos(bearing), middle * std::sin(bearing), floor.at(middle)}) >
          limits_.widths[1])
        return 0;
    for (int n = first; n < rim; ++n) crossing.pixels.push_back(samples_[n].pixel);
    join(crossing, std::min((deepest - std::max(step, 0.f)) / floor.deviation - kLow, kMostScore));
    return rim;
  }

  // Whether the mirror image of a pixel under the floor is on a surface. Over a trench's far wall
  // a ray goes on, by the dip's share of the camera's height if the floor stops it.
  bool has_original(int pixel, float dip) const {
    const auto [x, y, height] = sight_.points[pixel];
    const Point q = sight_.projected({x, y, height + 2 * dip});
    const int original = sight_.pixel(q);
    const float depth = original < 0 ? 0 : sight_.view.depth[original];
    return depth > 0 && depth < q[2] * (1 + dip / eye_ / 2);
  }

  // How far over a place the surface lies that is seen in its direction. NaN if there is none.
  float rise_at(const Point& place) const {
    const int pixel = sight_.pixel(sight_.projected(place));
    return pixel >= 0 && sight_.view.depth[pixel] > 0 ? sight_.points[pixel][2] - place[2] : NAN;
  }

  // The range at which a sample's ray meets the floor.
  float entry(int n, const FloorLine::Fit& floor) const {
    const float fall = (eye_ - samples_[n].height) / samples_[n].range;
    return (eye_ - floor.at(0)) / std::max(fall + floor.slope, 1e-3f);
  }

  void join(const Crossing& next, float score) {
    const float step = sight_.limits.bearing_step;
    auto trench = std::find_if(trenches_.rbegin(), trenches_.rend(), [&](const Trench& each) {
      const Crossing& last = each.crossings.back();
      return next.bearing - last.bearing < (kMissed + 1.5f) * step && next.begin < last.end &&
             last.begin < next.end;
    });
    if (trench == trenches_.rend()) trenches_.emplace_back(), trench = trenches_.rbegin();
    std::vector<Crossing>& crossings = trench->crossings;
    while (!crossings.empty() && next.bearing - crossings.back().bearing > 1.5f * step) {
      const Crossing& last = crossings.back();
      crossings.push_back(
          {last.bearing + step, (last.begin + next.begin) / 2, (last.end + next.end) / 2, {}});
    }
    crossings.push_back(next);
    trench->score += score;
  }

  // Its area over its length. A bearing that crosses a mere slit at a slant finds it wide.
  float mean_width(const Trench& trench) const {
    const float step = sight_.limits.bearing_step;
    float begin = INFINITY, end = 0, area = 0;
    for (const Crossing& each : trench.crossings) {
      begin = std::min(begin, each.begin), end = std::max(end, each.end);
      area += step * (each.end * each.end - each.begin * each.begin) / 2;
    }
    const float across = trench.crossings.size() * step * std::sqrt(begin * end);
    return area / std::hypot(end - begin, across);
  }

  const Sight& sight_;
  const TrenchLimits& limits_;
  const float eye_;
  std::vector<Sample> samples_;
  std::vector<Trench> trenches_;
};

}  // namespace cbknn::grid
