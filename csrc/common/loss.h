// The image loss and its gradient.
#pragma once

#include "common/geometry.h"

namespace cbknn::CBKNN_TARGET {

struct LossOp {
  static constexpr int kSums = kLossSums;
  // A brighter pixel may have been clipped, and says only that its surface is at least so bright.
  static constexpr float kClipped = 0.98f, kCoverDelta = 0.05f;
  const float* render;
  Image target;
  int64_t pixels;
  Loss loss;
  float *color_gradient, *gradient;    // the colour's planes, and all; null for the sums alone
  const float* fitted_gain = nullptr;  // in place of the loss's

  CBKNN_HD void operator()(int first, F* sums) const {
    const M inside = lane_index() + first < int(pixels);
    const F depth = load(target.depth + first, inside);
    const F silhouette = channel(kSilhouette, first, inside);
    F observed[3];
    for (int c = 0; c < 3; ++c)
      observed[c] = load(target.color + c * pixels + first, inside) * (1 / 255.0f);
    const bool as_paper = loss.cover_weight == 0;
    const M counted = silhouette > loss.min_silhouette, used = counted & (depth > 0.0f);
    // Pure black without depth is the border that rectification leaves.
    const M hole = counted & (depth == 0.0f) & (observed[0] + observed[1] + observed[2] > 0.0f);
    const M colored = as_paper ? used : M(used | hole);
    // Where a hole is left open, the image itself shows through the map.
    const F open = loss.fill_holes ? F(0.0f) : count(hole);

    F d_silhouette = 0;
    for (int c = 0; c < 3; ++c) {
      const F rendered = channel(c, first, inside);
      const float gain = fitted_gain ? fitted_gain[c] : loss.gain[c];
      const F error = gain * rendered + (open * (1.0f - silhouette) - 1.0f) * observed[c];
      const M clipped = (observed[c] > kClipped) & (error > 0.0f);
      const F slope =
          huber(where(colored & !clipped, error), loss.color_delta, loss.color_weight, sums);
      if (gradient) store(color_gradient + c * pixels + first, slope * gain, inside);
      d_silhouette -= slope * open * observed[c];
      sums[kLossGain + c] += slope * rendered;
    }

    // Depth's noise grows with distance, and its weight falls.
    const F z = where(used, depth), scale = as_paper ? F(1.0f) : F(1.0f / (1.0f + z));
    const F error = channel(kDepth, first, inside) - (as_paper ? z : F(z * silhouette));
    const F slope =
        scale * huber(where(used, scale * error), loss.depth_delta, loss.depth_weight, sums);
    if (gradient) store(gradient + kDepth * pixels + first, slope, inside);
    if (!as_paper) d_silhouette -= slope * z;
    d_silhouette += huber(where(used, silhouette - 1.0f), kCoverDelta, loss.cover_weight, sums);
    if (gradient) store(gradient + kSilhouette * pixels + first, d_silhouette, inside);
    sums[kLossPixels] += count(used);
  }

 private:
  CBKNN_HD F channel(int c, int first, M inside) const {
    return load(render + c * pixels + first, inside);
  }
  CBKNN_HD static F huber(F error, float huber_delta, float weight, F* sums) {
    const F slope = clamp(error * (1 / huber_delta), -1.0f, 1.0f);
    sums[kLossValue] += weight * slope * (error - 0.5f * huber_delta * slope);
    return weight * slope;
  }
};

// Overlapping splats blur the error, so without this they learn edges last, and keep streaks.
struct DetailOp {
  const float* plain;
  int width, height, apart;
  float weight;
  float* stressed;

  CBKNN_HD void operator()(int first) const {
    const Pixels at(first, width, height);
    const float reach = apart;
    const M left = at.inside & (at.u >= reach), right = at.inside & (at.u + reach < float(width));
    const M above = at.inside & (at.v >= reach), below = at.v + reach < float(height);
    const M has[4] = {left, right, above, below};
    const int64_t offsets[4] = {-apart, apart, -apart * int64_t(width), apart * int64_t(width)};
    const F own_weight =
        1.0f + weight * (count(has[0]) + count(has[1]) + count(has[2]) + count(has[3]));
    for (int c = 0; c < 3; ++c) {
      const int64_t index = int64_t(c) * width * height + first;
      F around = 0;
      for (int k = 0; k < 4; ++k) around += load(plain + index + offsets[k], has[k]);
      store(stressed + index, own_weight * load(plain + index, at.inside) - weight * around,
            at.inside);
    }
  }
};

// The gain to train with, from the sums of the loss at a first guess.
struct ExposureOp {
  const double* sums;
  Loss guess;
  Exposure exposure;
  float* fitted;

  CBKNN_HD void operator()() const {
    double logs[3], mean = 0, farthest = 0;
    for (int c = 0; c < 3; ++c) {
      const double gain =
          guess.gain[c] - exposure.knee * sums[kLossGain + c] / exposure.curvature[c];
      logs[c] = log(fmax(gain, 1e-3));
      mean += gain / 3, farthest = fmax(farthest, fabs(logs[c]) / exposure.same);
    }
    const double pull = exposure.share * fmax(1 - farthest * farthest, 0.0);
    for (int c = 0; c < 3; ++c)
      fitted[c] = float(exp((1 - pull) * logs[c]) * fmin(1.0, exposure.max_gain / mean));
  }
};

}  // namespace cbknn::CBKNN_TARGET
