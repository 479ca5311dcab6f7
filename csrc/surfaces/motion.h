// Where one surface alone puts the camera: its alignment with the keyframe's coarse view.
#pragma once

#include "common/alignment_types.h"
#include "surfaces/segmentation.h"

namespace cbknn::surfaces {

using Twist = Eigen::Matrix<float, 6, 1>;
using Square = Eigen::Matrix<float, 6, 6>;

inline float depth_noise(const Noise& noise, float z) {
  return noise.depth * (0.3f + 0.7f * z * z);
}

// The normal equations of x, for the pose T exp(x). `noise` and `scatter` are as in UncertaintyOp.
struct Sums {
  Square information = Square::Zero(), noise = Square::Zero(), scatter = Square::Zero();
  Twist gradient = Twist::Zero();
  int in_view = 0, compared = 0;  // samples
  float misfit = 0;               // from 0 to 1, the mean over those in view
  int textured = 0;
  float correlation = 0;  // of the two views' gradients
  float gap = 0;          // the median, in metres, by which the keyframe's surface lies behind
};

class SurfaceAlignment {
 public:
  static constexpr int kSamples = 128, kLeast = 12, kIterations = 6;
  static constexpr float kDegreesOfFreedom = 5, kConvergedPixels = 0.1f;
  static constexpr float kGoodFit = 0.04f, kPoorFit = 0.3f;

  // The view's intensity is `gain` times the keyframe's. Each surface has an offset of its own.
  SurfaceAlignment(const View& view, int surface, const View& keyframe, Noise noise, float gain)
      : keyframe_(keyframe), noise_(noise), gain_(gain) {
    const float* grey = view.intensity.data();
    const int width = view.camera.width;
    samples_.reserve(kSamples);
    for (const int at : view.sampled(surface, kSamples)) {
      const float gx = (grey[at + 1] - grey[at - 1]) / 2;
      const float gy = (grey[at + width] - grey[at - width]) / 2;
      const Vector3f point = view.point(at);
      const bool lit = std::isfinite(gx + gy + grey[at]) && !view.is_behind_an_outline(at);
      samples_.push_back({point, view.is_smooth(at) ? view.normal(at) : Vector3f::Zero(),
                          view.slope(gx, gy, point), grey[at], lit,
                          lit && std::hypot(gx, gy) > noise.min_gradient});
      centre += point;
    }
    centre /= samples_.size();
    matches_.reserve(kSamples);
  }

  // Whether so many samples can speak for the surface.
  bool shows(int count) const { return count >= std::max<int>(samples_.size() / 4, kLeast); }
  // Its depth fits, but it has a pattern that does not: it has slid too far to be followed.
  bool looks_different(const Sums& sums) const {
    return shows(sums.textured) && sums.misfit > kPoorFit / 2 && sums.correlation < kPoorFit;
  }
  Vector3f centre = Vector3f::Zero();

  // From the first start, unless another fits well and much better. A surface that fits none may
  // have come nearer or gone away, by up to `reach` metres. Returns the sums before the last step,
  // which is a small one.
  Sums solve(const std::vector<Isometry3f>& starts, float reach, Isometry3f& pose) {
    Sums best = at(pose = starts[0]);
    if (!shows(best.in_view)) return best;
    const auto try_start = [&](const Isometry3f& start, float enough) {
      if (best.misfit < enough) return;
      const Sums sums = at(start);
      if (shows(sums.in_view) && sums.misfit < std::min(best.misfit / 2, kPoorFit))
        best = sums, pose = start;
    };
    for (size_t k = 1; k < starts.size(); ++k) try_start(starts[k], kGoodFit);
    const Vector3f middle = pose * centre;
    if (std::fabs(best.gap) < reach)
      try_start(Eigen::Translation3f(middle * (best.gap / middle.z())) * pose, kPoorFit);
    for (int iteration = 1;; ++iteration) {
      const Twist step = step_of(best);
      pose = pose * Eigen::Translation3f(step.head<3>()) *
             Eigen::Quaternionf(2, step[3], step[4], step[5]).normalized();
      const float moved = (step.head<3>() + step.tail<3>().cross(centre)).norm() / centre.z();
      if (!(moved * keyframe_.camera.fx > kConvergedPixels) || iteration == kIterations) break;
      best = at(pose);
    }
    return best;
  }

 private:
  struct Sample {
    Vector3f point, normal, slope;
    float intensity;
    bool lit, textured;
  };
  // A residual, with its derivative by the point as each of the two views has it.
  struct Match {
    const Sample* sample;
    float error;
    Vector3f slope;
    bool textured;
  };

  // What is noise in the information holds the pose back, so that a blank wall does not slide.
  Twist step_of(const Sums& sums) const {
    Twist damping;
    damping << Vector3f::Ones(), Vector3f::Constant(centre.squaredNorm());
    const Square held = Square(damping.asDiagonal()) *
                        (1 + 1e-3f * sums.information(0, 0) + 1e-3f * sums.information(1, 1) +
                         1e-3f * sums.information(2, 2));
    return -(sums.information + held).ldlt().solve(sums.gradient);
  }

  static Twist row(const Vector3f& point, const Vector3f& slope) {
    Twist result;
    result << slope, point.cross(slope);
    return result;
  }
  static float student(float error, float sigma) {
    return (kDegreesOfFreedom + 1) / (kDegreesOfFreedom * sigma * sigma + error * error);
  }
  static float misfit(float error, float sigma) {
    return error * error / (4 * sigma * sigma + error * error);
  }

  Sums at(const Isometry3f& T) {
    Sums sums;
    const Eigen::Matrix3f back = T.linear().transpose();
    const int width = keyframe_.camera.width;
    matches_.clear(), gaps_.clear(), rows_.setZero(), noise_rows_.setZero();
    int count = 0;
    const auto add = [&](const Twist& ours, const Twist& theirs, float error, float weight) {
      const float root = std::sqrt(weight);
      rows_.row(count) = (ours + theirs) * (root / 2);
      noise_rows_.row(count) = (ours - theirs) * (root / 2);
      errors_[count++] = root * error;
    };
    for (const Sample& sample : samples_) {
      const Vector3f q = T * sample.point;
      const Eigen::Vector2f uv = keyframe_.project(q);
      if (!(q.z() > 0 && keyframe_.contains(uv))) continue;
      const int corner = int(uv.y()) * width + int(uv.x()), nearest = keyframe_.nearest(uv);
      const float s = uv.x() - int(uv.x()), t = uv.y() - int(uv.y());
      const auto between = [&](const float* plane) {
        const float* c = plane + corner;
        return (1 - t) * (c[0] + s * (c[1] - c[0])) +
               t * (c[width] + s * (c[width + 1] - c[width]));
      };
      if (!(keyframe_.depth[nearest] > 0)) continue;
      const bool smooth = keyframe_.is_smooth(nearest);
      const float seen = smooth ? 1 / between(keyframe_.inverse.data()) : keyframe_.depth[nearest];
      const float gap = seen - q.z(), sigma = depth_noise(noise_, q.z());
      gaps_.push_back(gap), ++sums.in_view;
      if (!(std::fabs(gap) < noise_.gate * (0.5f + 0.5f * q.z()) + sigma)) continue;
      ++sums.compared;
      if (smooth && !sample.normal.isZero()) {
        const Vector3f theirs = back * keyframe_.normal(nearest);
        const float distance = -(T.linear() * (sample.normal + theirs)).dot(q) * gap / (2 * q.z());
        add(row(sample.point, sample.normal), row(sample.point, theirs), distance,
            student(distance, sigma));
        sums.misfit += misfit(distance, sigma) / 2;
      }
      if (!sample.lit) continue;
      const float* grey = keyframe_.intensity.data();
      const float gx = (between(grey + 1) - between(grey - 1)) / 2;
      const float gy = (between(grey + width) - between(grey - width)) / 2;
      if (!std::isfinite(gx + gy)) continue;
      const bool textured = sample.textured && gx * gx + gy * gy > std::pow(noise_.min_gradient, 2);
      matches_.push_back({&sample, gain_ * between(grey) - sample.intensity,
                          back * keyframe_.slope(gain_ * gx, gain_ * gy, q), textured});
    }
    sums.gap = median(gaps_);
    gaps_.clear();
    for (const Match& match : matches_) gaps_.push_back(match.error);
    const float offset = median(gaps_);
    float shared = 0, total = 1e-12f;
    for (const auto& [sample, raw, slope, textured] : matches_) {
      const float error = raw - offset;
      sums.misfit += misfit(error, noise_.intensity) / 2;
      shared += sample->slope.dot(slope), sums.textured += sample->textured;
      total += (sample->slope.squaredNorm() + slope.squaredNorm()) / 2;
      if (!textured) continue;
      const Vector3f along = kAliasing * sample->point.normalized().cross(slope);
      add(row(sample->point, sample->slope + along), row(sample->point, slope - along), error,
          student(error, noise_.intensity));
    }
    sums.misfit = (sums.misfit + sums.in_view - sums.compared) / std::max(sums.in_view, 1);
    sums.correlation = shared / total;
    const auto J = rows_.topRows(count), N = noise_rows_.topRows(count);
    const Rows pulls = rows_.array().colwise() * errors_.array();
    sums.information = J.transpose().lazyProduct(J), sums.noise = N.transpose().lazyProduct(N);
    sums.scatter = pulls.topRows(count).transpose().lazyProduct(pulls.topRows(count));
    sums.gradient = pulls.topRows(count).colwise().sum();
    return sums;
  }

  static float median(std::vector<float>& values) {
    if (values.empty()) return 0;
    std::nth_element(values.begin(), values.begin() + values.size() / 2, values.end());
    return values[values.size() / 2];
  }

  using Rows = Eigen::Matrix<float, 2 * kSamples, 6>;
  const View& keyframe_;
  Noise noise_;
  float gain_;
  std::vector<Sample> samples_;
  std::vector<Match> matches_;
  std::vector<float> gaps_;
  Rows rows_, noise_rows_;
  Eigen::Matrix<float, 2 * kSamples, 1> errors_ = decltype(errors_)::Zero();
};

}  // namespace cbknn::surfaces
