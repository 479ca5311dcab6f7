// The image loss and its gradient.
#pragma once

#include "common/geometry.h"

namespace cbknn::CBKNN_TARGET {

struct LossOp {
  static constexpr int kSums = kLossSums;
  const float* render;
  Image target;
  int64_t pixels;
  Loss loss;
  float* gradient;

  CBKNN_HD void operator()(int first, F* sums) const {
    const M inside = lane_index() + first < int(pixels);
    const F depth = load(target.depth + first, inside);
    const M used = (depth > 0.0f) & (channel(kSilhouette, first, inside) > loss.min_silhouette);
    for (int c = 0; c < 3; ++c) {
      const F rendered = channel(c, first, inside);
      const F observed = load(target.color + c * pixels + first, inside) * (1 / 255.0f);
      const F slope = huber(where(used, loss.gain[c] * rendered - observed), loss.color_delta,
                            loss.color_weight, sums);
      store(gradient + c * pixels + first, slope * loss.gain[c], inside);
      sums[kLossGain + c] += slope * rendered;
    }
    const F error = where(used, channel(kDepth, first, inside) - depth);
    store(gradient + kDepth * pixels + first,
          huber(error, loss.depth_delta, loss.depth_weight, sums), inside);
    store(gradient + kSilhouette * pixels + first, 0.0f, inside);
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

}  // namespace cbknn::CBKNN_TARGET
