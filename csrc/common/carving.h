// Removing what a depth image sees through.
#pragma once

#include "common/geometry.h"

namespace cbknn::CBKNN_TARGET {

struct FreeSpace {
  // Training pushes a Gaussian that spoils the image's edge outward, until it no longer reaches
  // it. So the edge's depth counts for Gaussians up to this many pixels outside.
  static constexpr float kReach = 5;
  Camera camera;
  const float* depth;
  Margin margin;

  CBKNN_HD M contains(const Vec3& point, F size, M candidates) const {
    const F u = camera.fx * point.x / point.z + (camera.cx + 0.5f);
    const F v = camera.fy * point.y / point.z + (camera.cy + 0.5f);
    const M coarse = size > margin.max_footprint * point.z;
    const F reach = where((size > 0.0f) & !coarse, kReach);
    const M seen = candidates & (point.z > 0.0f) & (u + reach >= 0.0f) & (v + reach >= 0.0f) &
                   (u - reach < float(camera.width)) & (v - reach < float(camera.height));
    if (!any(seen)) return seen;
    const I column = to_int(minimum(maximum(where(seen, u), 0.0f), camera.width - 1.0f));
    const I row = to_int(minimum(maximum(where(seen, v), 0.0f), camera.height - 1.0f));
    const F z = gather(depth, row * camera.width + column);
    const F slack = margin.absolute + margin.quadratic * z * z;
    return seen & (z > 0.0f) & (point.z < z + select(coarse, slack, -slack));
  }
};

struct CarveGaussiansOp {
  static constexpr int kSums = 1;
  const Block* blocks;
  int block_count;
  FreeSpace free;

  CBKNN_HD void operator()(int first, F* sums) const {
    const Block& block = find_block(blocks, block_count, first);
    const Planes gaussians = parameters_of(block, first);
    const Vec3 point = transform(block.T_camera_block, gaussians.vec3(kMean));
    const Vec3 scale = gaussians.vec3(kScale);
    const F size = (scale.x + scale.y + scale.z) * (1 / 3.0f);
    const M gone = free.contains(point, size, gaussians[kOpacity] > 0.0f);
    if (any(gone)) remove_gaussians(gaussians, gone);
    sums[0] += count(gone);
  }
};

struct CarveDepthOp {
  static constexpr int kSums = 1;
  float* depth;
  Camera camera;
  Pose T_new_old;
  FreeSpace free;

  CBKNN_HD void operator()(int first, F* sums) const {
    const Pixels pixels(first, camera.width, camera.height);
    const F z = load(depth + first, pixels.inside);
    const Vec3 point = transform(T_new_old, backproject(camera, pixels.u, pixels.v, z));
    const M gone = free.contains(point, 0.0f, z > 0.0f);
    if (any(gone)) store(depth + first, -1.0f, gone);  // masked, since its colour is gone too
    sums[0] += count(gone);
  }
};

}  // namespace cbknn::CBKNN_TARGET
