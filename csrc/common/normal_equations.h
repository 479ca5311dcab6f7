// The sums over one reference's residuals: the normal equations, and what they are worth.
#pragma once

#include "common/residuals.h"

namespace cbknn::CBKNN_TARGET {

// The derivative of a residual by the twist, from its derivative by the point.
struct TwistRow {
  F at[6];

  CBKNN_HD TwistRow(const Vec3& point, const Vec3& slope, M valid) {
    const Vec3 used{where(valid, slope.x), where(valid, slope.y), where(valid, slope.z)};
    const Vec3 turn = cross(point, used);
    at[0] = used.x, at[1] = used.y, at[2] = used.z, at[3] = turn.x, at[4] = turn.y, at[5] = turn.z;
  }
};

struct NormalEquationsOp {
  static constexpr int kSums = kEquationSums;
  Residuals residuals;

  CBKNN_HD void operator()(int first, F* sums) const {
    Residual r;
    if (!residuals.evaluate(first, r, sums + kStatSums)) return;
    // ESM: the mean of both images' gradients converges faster than either.
    const TwistRow light(r.point, (r.reference_slope + r.image_slope) * 0.5f, r.textured);
    const TwistRow shape(r.point, r.normal, r.plane_weight > 0.0f);
    const F *l = light.at, *b = shape.at;
    const F a[kUnknowns] = {l[0], l[1], l[2], l[3], l[4], l[5], -r.grey, -1.0f};
    int entry = 0;
#pragma GCC unroll 8
    for (int row = 0; row < kUnknowns; ++row) {
      const F wa = r.grey_weight * a[row], wb = row < 6 ? r.plane_weight * b[row] : F(0.0f);
#pragma GCC unroll 8
      for (int column = row; column < kUnknowns; ++column, ++entry)
        sums[entry] = column < 6 ? sums[entry] + wa * a[column] + wb * b[column]
                                 : sums[entry] + wa * a[column];
      sums[kRightSide + row] += wa * r.error + wb * r.distance;
    }
  }
};

// Noise in a gradient or a normal adds to J'WJ as real texture or shape does. But it differs
// between the two images, so it is what their cross product lacks (instrumental variables).
struct UncertaintyOp {
  static constexpr int kSums = 2 * kTriangle;
  static constexpr float kLongestNormal = 3;  // a longer one spans a depth edge
  Residuals residuals;

  CBKNN_HD void operator()(int first, F* sums) const {
    Residual r;
    F stats[kStats] = {};
    if (!residuals.evaluate(first, r, stats)) return;
    const M planar = r.plane_weight > 0.0f;
    const Vec3 slope = (r.reference_slope + r.image_slope) * 0.5f;
    const Vec3 along = cross(r.point, slope) * inverse_root(dot(r.point, r.point) + 1e-12f);
    const TwistRow light(r.point, slope, r.textured);
    const TwistRow light_noise(r.point, r.reference_slope - slope + along * kAliasing, r.textured);
    const TwistRow shape(r.point, r.normal, planar);
    const TwistRow shape_noise(r.point, r.normal - image_normal(r), planar);
    const F light_pull = r.grey_weight * r.error, shape_pull = r.plane_weight * r.distance;
    for (int i = 0, entry = 0; i < 6; ++i)
      for (int j = i; j < 6; ++j, ++entry) {
        sums[entry] += r.grey_weight * light_noise.at[i] * light_noise.at[j] +
                       0.5f * r.plane_weight *
                           (shape.at[i] * shape_noise.at[j] + shape_noise.at[i] * shape.at[j]);
        sums[kTriangle + entry] += light_pull * light_pull * light.at[i] * light.at[j] +
                                   shape_pull * shape_pull * shape.at[i] * shape.at[j];
      }
  }

 private:
  // Scaled to put the plane as far away as the reference's normal does, which keeps it linear in
  // the image's noise.
  CBKNN_HD Vec3 image_normal(const Residual& r) const {
    const F inverse_z = reciprocal(maximum(r.point.z, 0.01f));
    const Vec3 rise = Residuals::spatial(residuals.image.camera, r.sample.depth_gx,
                                         r.sample.depth_gy, r.point, inverse_z);
    const Vec3 normal = (Vec3{0.0f, 0.0f, 1.0f} - rise) * (dot(r.normal, r.point) * inverse_z);
    return normal * minimum(kLongestNormal * inverse_root(dot(normal, normal) + 1e-12f), 1.0f);
  }
};

}  // namespace cbknn::CBKNN_TARGET
