// The end of the backward pass: each visible Gaussian's gradient is stored, or spent on Adam.
#pragma once

#include "common/projection.h"

namespace cbknn::CBKNN_TARGET {

constexpr float kMinScale = 1e-5f;
// Weaker gradients take shorter steps, so a Gaussian that is all but hidden stays as it is.
// A position's gradient is measured by the pixel for this.
constexpr float kWeakGradient = 0.02f;
constexpr float kMaxAge = 1e4f;

CBKNN_HD void adam_step(const Planes& gaussians, const Planes& state, const Adam& adam, F depth,
                        float focal_length, F* gradient, M visible) {
  const F opacity = clamp(gaussians[kOpacity], 1e-4f, 0.9999f);
  F length = 0;
  for (int k = kQuat; k < kOpacity; ++k) length += gaussians[k] * gaussians[k];
  length = square_root(length);
  const F inverse_length = 1.0f / length, pixel = depth * (1 / focal_length);
  const F pace = clamp(1.0f - (length - 1.0f) * (1 / adam.life), 0.0f, 1.0f);

  for (int k = kMean; k < kScale; ++k) gradient[k] *= pixel;
  for (int k = kQuat; k < kOpacity; ++k) gradient[k] *= length;
  for (int k = kScale; k < kQuat; ++k) gradient[k] *= gaussians[k];
  gradient[kOpacity] *= opacity * (1.0f - opacity);

  const F steps = state[2 * kParameters] + count(visible);
  store(state.at(2 * kParameters), steps);
  const bool momentum = adam.first_decay > 0;
  const F first_bias = momentum ? 1.0f - power_of_two(steps * log2f(adam.first_decay)) : F(1.0f);
  const F second_bias = 1.0f - power_of_two(steps * log2f(adam.second_decay));
  const F unbias = square_root(second_bias) / first_bias;
  const F weak = kWeakGradient * kWeakGradient * second_bias;

  F largest = 0;
  for (int k = 0; k < kParameters; ++k) {
    const F second = state[kParameters + k], g = gradient[k];
    F new_first = g;
    if (momentum) {
      const F first = state[k];
      new_first = first + (1 - adam.first_decay) * (g - first);
      store(state.at(k), select(visible, new_first, first));
    }
    const F new_second = second + (1 - adam.second_decay) * (g * g - second);
    store(state.at(kParameters + k), select(visible, new_second, second));
    const F step = -unbias * new_first * inverse_root(new_second + weak) *
                   (k < kColor ? pace : maximum(pace, adam.settled_color));

    F value = gaussians[k];
    if (k < kScale) {
      value += adam.mean_rate * step;
    } else if (k < kQuat) {
      value = clamp(value * power_of_two(kLog2e * adam.scale_rate * step), kMinScale,
                    maximum(value, adam.max_growth * pixel));
      largest = maximum(largest, value);
    } else if (k < kOpacity) {
      value =
          (value * inverse_length + adam.rotation_rate * step) * minimum(length + 1.0f, kMaxAge);
    } else if (k == kOpacity) {
      const F grown = opacity * power_of_two(kLog2e * adam.opacity_rate * step);
      value = grown / (grown + 1.0f - opacity);
    } else {
      value = clamp(value + adam.color_rate * step, 0.0f, 1.0f);
    }
    store(gaussians.at(k), select(visible, value, gaussians[k]));
  }
  const M useless =
      (gaussians[kOpacity] < adam.min_opacity) | (largest > adam.max_footprint * depth);
  remove_gaussians(gaussians, visible & useless);
}

// `sums` holds the splats' kSplatGradients; their pose gradient is added to `pose_gradient`.
CBKNN_HD void update_gaussians(const Block& block, int index, const Camera& camera, const F* sums,
                               M visible, const Adam* adam, F* pose_gradient) {
  const Planes gaussians = parameters_of(block, index);
  Projection projection(gaussians, block.T_camera_block, camera);
  F gradient[kParameters], pose[kPoseGradients], checksum = 0;
  projection.backward(sums, gradient, pose);
  for (int k = 0; k < kParameters; ++k) checksum += gradient[k] * gradient[k];
  // A Gaussian that is hidden has no gradient, and must not coast on its momentum.
  visible = visible & finite(checksum) & (checksum > 0.0f);
  if (!any(visible)) return;
  for (int k = 0; k < kPoseGradients; ++k) pose_gradient[k] += where(visible, pose[k]);
  if (!block.state) return;
  const Planes state = state_of(block, index);
  if (adam)
    return adam_step(gaussians, state, *adam, projection.depth(), camera.fx, gradient, visible);
  for (int k = 0; k < kParameters; ++k) store(state.at(k), where(visible, gradient[k]));
}

}  // namespace cbknn::CBKNN_TARGET
