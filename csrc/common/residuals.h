// The normal equations of one reference against the image: intensity and point-to-plane.
#pragma once

#include "common/alignment_types.h"
#include "common/geometry.h"

namespace cbknn::CBKNN_TARGET {

// The unknowns are the twist, the gain and the offset. The sums are the upper triangle of J'WJ,
// then J'Wr, then the statistics.
constexpr int kUnknowns = 8;
constexpr int kRightSide = kUnknowns * (kUnknowns + 1) / 2, kStatSums = kRightSide + kUnknowns;
constexpr int kEquationSums = kStatSums + kStats;

// An alignment under way, in the back end's memory.
struct AlignmentState {
  Alignment alignment;
  Pose T_world_reference[kMaxReferences], T_camera_reference[kMaxReferences];
  double sums[kMaxReferences][kEquationSums];
  int finished_stages;
};

struct ResidualsOp {
  static constexpr int kSums = kEquationSums;
  static constexpr float kDegreesOfFreedom = 5;
  Pyramid image, reference;
  Noise noise;
  const AlignmentState* state;
  int index, stage, begin, end;

  CBKNN_HD void operator()(int first, F* sums) const {
    if (state->finished_stages > stage) return;
    const Camera &from = reference.camera, &to = image.camera;
    first += begin;
    Pixels pixels(first, from.width, from.height);
    pixels.inside = lane_index() + first < end;
    const F z = plane(kZ, first, pixels.inside);
    const M usable = z > 0.0f;
    F* stats = sums + kStatSums;
    stats[kUsable] += count(usable);

    const Pose& T = state->T_camera_reference[index];
    const Vec3 source = backproject(from, pixels.u, pixels.v, select(usable, z, 1.0f));
    const Vec3 q = transform(T, source);
    const F inverse_z = reciprocal(maximum(q.z, 0.01f));
    const F u = to.fx * q.x * inverse_z + to.cx, v = to.fy * q.y * inverse_z + to.cy;
    const M seen = usable & (q.z > 0.05f) & (u >= 0.0f) & (u < to.width - 1.0f) & (v >= 0.0f) &
                   (v < to.height - 1.0f);
    if (!any(seen)) return;
    const Sample sample = interpolate(where(seen, u), where(seen, v));

    const F spread = 0.3f + 0.7f * q.z * q.z;
    const F gap = sample.depth - q.z, gate = noise.gate * (0.5f + 0.5f * q.z);
    const M compared = seen & sample.has_depth;
    const M apart = compared & (magnitude(gap) > gate);
    stats[kInView] += count(seen);
    stats[kCompared] += count(compared);
    stats[kSeenThrough] += count(apart & (gap > 0.0f));

    const Vec3 normal =
        rotate(T, {plane(kNormal, first, pixels.inside), plane(kNormal + 1, first, pixels.inside),
                   plane(kNormal + 2, first, pixels.inside)});
    const F distance = where(compared, -dot(normal, q) * gap * inverse_z);
    const F sigma = noise.depth * spread;
    const F plane_weight = where(compared & !apart, student(distance, sigma));
    stats[kInliers] += count(compared & !apart & (magnitude(distance) < 2.0f * sigma));

    // The mean of both images' gradients converges faster than either.
    const float gain = state->alignment.gain[index], offset = state->alignment.offset[index];
    const F gx = plane(kGradientX, first, pixels.inside),
            gy = plane(kGradientY, first, pixels.inside);
    const F grey = plane(kIntensity, first, pixels.inside) - 0.5f;
    const Vec3 own = rotate(T, spatial(from, gx, gy, source, reciprocal(source.z))) * gain;
    const Vec3 other = spatial(to, sample.gx, sample.gy, q, inverse_z);
    const M lit = seen & !apart & finite(sample.intensity);
    const float faint = noise.min_gradient * noise.min_gradient;
    const M textured =
        lit & (gx * gx + gy * gy > faint) & (sample.gx * sample.gx + sample.gy * sample.gy > faint);
    const F error = where(lit, sample.intensity - (gain * grey + offset + 0.5f));
    const F grey_weight = where(lit, student(error, noise.intensity));
    const Vec3 sum = own + other;
    const Vec3 slope{where(textured, 0.5f * sum.x), where(textured, 0.5f * sum.y),
                     where(textured, 0.5f * sum.z)};
    const F per_pixel = q.z * q.z * (1 / (to.fx * to.fy));
    stats[kCrossGradient] += where(lit, dot(own, other) * per_pixel);
    stats[kReferenceGradient] += where(lit, dot(own, own) * per_pixel);
    stats[kImageGradient] += where(lit, dot(other, other) * per_pixel);

    const Vec3 slope_turn = cross(q, slope), normal_turn = cross(q, normal);
    const F a[kUnknowns] = {slope.x,      slope.y,      slope.z, slope_turn.x,
                            slope_turn.y, slope_turn.z, -grey,   -1.0f};
    const F b[6] = {normal.x, normal.y, normal.z, normal_turn.x, normal_turn.y, normal_turn.z};
    int entry = 0;
#pragma GCC unroll 8
    for (int row = 0; row < kUnknowns; ++row) {
      const F wa = grey_weight * a[row], wb = row < 6 ? plane_weight * b[row] : F(0.0f);
#pragma GCC unroll 8
      for (int column = row; column < kUnknowns; ++column, ++entry)
        sums[entry] = column < 6 ? sums[entry] + wa * a[column] + wb * b[column]
                                 : sums[entry] + wa * a[column];
      sums[kRightSide + row] += wa * error + wb * distance;
    }
  }

 private:
  struct Sample {
    F intensity, gx, gy, depth;
    M has_depth;
  };

  CBKNN_HD F plane(int k, int first, M inside) const {
    return load(reference.surface + int64_t(k) * reference.camera.pixels() + first, inside);
  }
  CBKNN_HD static F student(F residual, F sigma) {
    return (kDegreesOfFreedom + 1) *
           reciprocal(kDegreesOfFreedom * sigma * sigma + residual * residual);
  }
  // An image gradient as the gradient of intensity with respect to the 3D point.
  CBKNN_HD static Vec3 spatial(const Camera& camera, F gx, F gy, const Vec3& p, F inverse_z) {
    const F x = gx * camera.fx * inverse_z, y = gy * camera.fy * inverse_z;
    return {x, y, -(x * p.x + y * p.y) * inverse_z};
  }
  CBKNN_HD Sample interpolate(F u, F v) const {
    const I column = to_int(u), row = to_int(v);
    const F s = u - to_float(column), t = v - to_float(row);
    const int width = image.camera.width;
    F top[4], bottom[4];
    gather_four(image.texels, (row * width + column) * 2, top);
    gather_four(image.texels + 2 * width, (row * width + column) * 2, bottom);
    Sample sample;
    const F top_slope = top[2] - top[0], bottom_slope = bottom[2] - bottom[0];
    const F upper = top[0] + s * top_slope;
    sample.gx = top_slope + t * (bottom_slope - top_slope);
    sample.gy = bottom[0] + s * bottom_slope - upper;
    sample.intensity = upper + t * sample.gy;
    const F upper_z = top[1] + s * (top[3] - top[1]);
    sample.depth = upper_z + t * (bottom[1] + s * (bottom[3] - bottom[1]) - upper_z);
    sample.has_depth = minimum(minimum(top[1], top[3]), minimum(bottom[1], bottom[3])) > 0.0f;
    return sample;
  }
};

}  // namespace cbknn::CBKNN_TARGET
