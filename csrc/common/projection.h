// From a 3D Gaussian to its splat (EWA), and from the splat's gradient back.
#pragma once

#include "common/splat.h"

namespace cbknn::CBKNN_TARGET {

constexpr float kFrustumSlack = 0.15f;

// Inclusive pixel bounds, within the image rounded up to whole cells. They always hold the pixel
// of the centre, so that a tile's splats suffice to count the centres in its cells.
struct Bounds {
  F left, right, top, bottom;
  F half_width, half_height;  // of the ellipse: in its centre's row, and in all
};

CBKNN_HD int whole_cells(int pixels) { return (pixels + kCell - 1) / kCell * kCell; }

class Projection {
 public:
  CBKNN_HD Projection(const Planes& gaussians, const Pose& T_camera_block, const Camera& camera)
      : gaussians_(gaussians), T_(T_camera_block), camera_(camera) {
    point_ = transform(T_, gaussians.vec3(kMean));
    inverse_z_ = 1.0f / point_.z;
    u_ = camera.fx * point_.x * inverse_z_ + camera.cx;
    v_ = camera.fy * point_.y * inverse_z_ + camera.cy;
  }

  // A cheap test that never rejects a visible Gaussian.
  CBKNN_HD M may_be_visible() const {
    const Vec3 scale = gaussians_.vec3(kScale);
    const F largest = maximum(magnitude(scale.x), maximum(magnitude(scale.y), magnitude(scale.z)));
    const F sigmas = select(gaussians_[kOpacity] > 1.0f, 12.5f, 3.4f);
    const F angle = sigmas * largest * inverse_z_, least = sigmas * sqrtf(camera_.dilation) + 1.0f;
    const auto reaches = [&](F at, float focal_length, float centre, int side) {
      const float lever = fabsf(centre - 0.5f * side) + (0.5f + kFrustumSlack) * side;
      const F reach = angle * sqrtf(focal_length * focal_length + lever * lever) + least;
      return (at > -reach) & (at < float(whole_cells(side)) + reach);
    };
    return (point_.z > camera_.near) & reaches(u_, camera_.fx, camera_.cx, camera_.width) &
           reaches(v_, camera_.fy, camera_.cy, camera_.height);
  }

  // Returns which Gaussians reach the image; the others' results are meaningless.
  CBKNN_HD M forward(SplatOf<F>& splat, Bounds& bounds, float min_alpha) {
    shape();
    const F opacity = gaussians_[kOpacity];
    splat.u = u_, splat.v = v_, splat.depth = point_.z;
    splat.xx = -0.5f * kLog2e * conic_xx_, splat.yy = -0.5f * kLog2e * conic_yy_;
    splat.xy = -kLog2e * conic_xy_;
    splat.opacity = where(opacity >= kMinAlpha, minimum(opacity, 1e30f));
    F checksum = conic_xx_ + conic_xy_ + conic_yy_ + u_ + v_ + point_.z + determinant_;
    for (int c = 0; c < 3; ++c) checksum += splat.color[c] = gaussians_[kColor + c];

    // The falloff reaches `min_alpha` at this squared Mahalanobis distance.
    const F reach = 2 / kLog2e * binary_log(maximum(splat.opacity * (1 / min_alpha), 1.0f)) + 1e-3f;
    const F x = maximum(square_root(reach * variance_x_), 0.51f);
    const F y = maximum(square_root(reach * variance_y_), 0.51f);
    bounds.half_width = reach * inverse_root(reach * conic_xx_), bounds.half_height = y;
    const float width = whole_cells(camera_.width), height = whole_cells(camera_.height);
    bounds.left = -round_down(-clamp(u_ - x, 0.0f, width));
    bounds.right = round_down(clamp(u_ + x, -1.0f, width - 1));
    bounds.top = -round_down(-clamp(v_ - y, 0.0f, height));
    bounds.bottom = round_down(clamp(v_ + y, -1.0f, height - 1));
    return (point_.z > camera_.near) & finite(checksum) & (bounds.left <= bounds.right) &
           (bounds.top <= bounds.bottom);
  }

  // From kSplatGradients sums to the kParameters gradients and this Gaussian's kPoseGradients.
  CBKNN_HD void backward(const F* sums, F* gradient, F* pose) {
    shape();
    const F a = conic_xx_, b = conic_xy_, c = conic_yy_;
    F d_u = -(a * sums[kHx] + b * sums[kHy]), d_v = -(b * sums[kHx] + c * sums[kHy]);
    // Twice dL/d(covariance) is conic * second moments * conic.
    const F p = a * sums[kHxx] + b * sums[kHxy], q = a * sums[kHxy] + b * sums[kHyy];
    const F r = b * sums[kHxx] + c * sums[kHxy], s = b * sums[kHxy] + c * sums[kHyy];
    const F d_xx = p * a + q * b, d_xy = p * b + q * c, d_yy = r * b + s * c;

    F d_z = 0, d_clamped_u = 0, d_clamped_v = 0;
    Vec3 torque{0, 0, 0}, rows[3] = {torque, torque, torque};
    for (int k = 0; k < 3; ++k) {
      const F scale = gaussians_[kScale + k];
      const F d_x = d_xx * x_[k] + d_xy * y_[k], d_y = d_xy * x_[k] + d_yy * y_[k];
      const Vec3 d_axis =
          Vec3{d_x * camera_.fx, d_y * camera_.fy, d_x * lever_x_ + d_y * lever_y_} * inverse_z_;
      const Vec3 axis = directions_[k] * scale;
      gradient[kScale + k] = dot(d_axis, directions_[k]);
      torque = torque + cross(axis, d_axis);
      d_z -= d_x * x_[k] + d_y * y_[k];
      d_clamped_u -= d_x * axis.z, d_clamped_v -= d_y * axis.z;
      add_outer(rows, d_axis, axis);
    }
    d_u += where(free_x_, d_clamped_u * inverse_z_),
        d_v += where(free_y_, d_clamped_v * inverse_z_);
    d_z = (d_z - d_u * (u_ - camera_.cx) - d_v * (v_ - camera_.cy)) * inverse_z_ + sums[kDDepth];
    const Vec3 d_point{d_u * camera_.fx * inverse_z_, d_v * camera_.fy * inverse_z_, d_z};
    add_outer(rows, d_point, point_);
    const F shifts[3] = {d_point.x, d_point.y, d_point.z};
    for (int k = 0; k < 3; ++k) put(pose + 4 * k, rows[k]), pose[4 * k + 3] = shifts[k];

    put(gradient + kMean, rotate_back(T_, d_point));
    // A small turn t on the left of a unit quaternion adds (0, t) q / 2 to it.
    const Vec3 turn = rotate_back(T_, torque) * (2.0f * inverse_norm_);
    gradient[kQuat] = -dot(turn, imaginary_);
    put(gradient + kQuat + 1, turn * real_ + cross(turn, imaginary_));
    const F opacity = gaussians_[kOpacity];
    gradient[kOpacity] = where(opacity >= kMinAlpha, sums[kH] / opacity);
    for (int k = 0; k < 3; ++k) gradient[kColor + k] = sums[kDColor + k];
  }

  CBKNN_HD F depth() const { return point_.z; }

 private:
  CBKNN_HD static void put(F* out, const Vec3& a) { out[0] = a.x, out[1] = a.y, out[2] = a.z; }
  CBKNN_HD static void add_outer(Vec3* rows, const Vec3& a, const Vec3& b) {
    rows[0] = rows[0] + b * a.x, rows[1] = rows[1] + b * a.y, rows[2] = rows[2] + b * a.z;
  }

  CBKNN_HD void shape() {
    real_ = gaussians_[kQuat], imaginary_ = gaussians_.vec3(kQuat + 1);
    inverse_norm_ = 1.0f / square_root(real_ * real_ + dot(imaginary_, imaginary_));
    real_ *= inverse_norm_, imaginary_ = imaginary_ * inverse_norm_;
    const F w = real_, x = imaginary_.x, y = imaginary_.y, z = imaginary_.z;
    directions_[0] = rotate(T_, Vec3{0.5f - y * y - z * z, x * y + w * z, x * z - w * y} * 2.0f);
    directions_[1] = rotate(T_, Vec3{x * y - w * z, 0.5f - x * x - z * z, y * z + w * x} * 2.0f);
    directions_[2] = rotate(T_, Vec3{x * z + w * y, y * z - w * x, 0.5f - x * x - y * y} * 2.0f);

    const float width = camera_.width, height = camera_.height;
    const F u = clamp(u_, -kFrustumSlack * width, (1 + kFrustumSlack) * width);
    const F v = clamp(v_, -kFrustumSlack * height, (1 + kFrustumSlack) * height);
    free_x_ = u == u_, free_y_ = v == v_;
    lever_x_ = camera_.cx - u, lever_y_ = camera_.cy - v;
    for (int k = 0; k < 3; ++k) {
      const Vec3 axis = directions_[k] * (gaussians_[kScale + k] * inverse_z_);
      x_[k] = camera_.fx * axis.x + lever_x_ * axis.z;
      y_[k] = camera_.fy * axis.y + lever_y_ * axis.z;
    }
    const Vec3 across{x_[0], x_[1], x_[2]}, down{y_[0], y_[1], y_[2]}, area = cross(across, down);
    const float dilation = camera_.dilation;
    variance_x_ = dot(across, across) + dilation, variance_y_ = dot(down, down) + dilation;
    // By Lagrange's identity, which does not cancel for needle-shaped splats.
    determinant_ = dot(area, area) + dilation * (variance_x_ + variance_y_ - dilation);
    const F inverse = 1.0f / determinant_;
    conic_xx_ = variance_y_ * inverse, conic_yy_ = variance_x_ * inverse;
    conic_xy_ = -dot(across, down) * inverse;
  }

  const Planes gaussians_;
  const Pose& T_;
  const Camera& camera_;
  Vec3 point_, imaginary_, directions_[3];
  F inverse_z_, u_, v_, real_, inverse_norm_, lever_x_, lever_y_;
  F x_[3], y_[3];  // the three axes, on the screen
  F variance_x_, variance_y_, determinant_, conic_xx_, conic_xy_, conic_yy_;
  M free_x_, free_y_;
};

}  // namespace cbknn::CBKNN_TARGET
