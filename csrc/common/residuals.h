// Each reference pixel's two residuals against the image: intensity and point-to-plane.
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
static_assert(sizeof(AlignmentState) <= kAlignmentStateBytes);

// The image between its pixels.
struct Sample {
  F intensity, gx, gy, depth, depth_gx, depth_gy;
  M has_depth;
};

// Vectors are in the image's camera frame.
struct Residual {
  Vec3 point, normal;
  F distance, plane_weight;
  Vec3 reference_slope, image_slope;  // of intensity, with respect to the point
  M textured;
  F grey, error, grey_weight;
  Sample sample;
};

struct Residuals {
  static constexpr float kDegreesOfFreedom = 5;
  Pyramid image, reference;
  Noise noise;
  const AlignmentState* state;
  int index, thinning, samples;
  int begin, end;  // of the reference's samples

  // False if none of these pixels is in view. Adds to the kStats `stats` either way.
  CBKNN_HD bool evaluate(int first, Residual& r, F* stats) const {
    const Camera &from = reference.camera, &to = image.camera;
    first += begin;
    Pixels pixels(Pyramid::pixel_of(first, thinning), from.width, from.height);
    pixels.inside = lane_index() + first < end;
    const F z = plane(kZ, first, pixels.inside);
    const M usable = z > 0.0f;
    stats[kUsable] += count(usable);

    const Pose& T = state->T_camera_reference[index];
    const Vec3 source = backproject(from, pixels.u, pixels.v, select(usable, z, 1.0f));
    const Vec3 q = r.point = transform(T, source);
    const F inverse_z = reciprocal(maximum(q.z, 0.01f));
    const F u = to.fx * q.x * inverse_z + to.cx, v = to.fy * q.y * inverse_z + to.cy;
    const M seen = usable & (q.z > 0.05f) & (u >= 0.0f) & (u < to.width - 1.0f) & (v >= 0.0f) &
                   (v < to.height - 1.0f);
    if (!any(seen)) return false;
    const Sample& sample = r.sample = interpolate(where(seen, u), where(seen, v));

    // Weights by one image's depth would favour the pixels that its noise brings nearer.
    const F gap = sample.depth - q.z, range = q.z + 0.5f * gap;
    const F spread = 0.3f + 0.7f * range * range, gate = noise.gate * (0.5f + 0.5f * range);
    const M compared = seen & sample.has_depth;
    const M apart = compared & (magnitude(gap) > gate);
    stats[kInView] += count(seen);
    stats[kCompared] += count(compared);
    stats[kSeenThrough] += count(apart & (gap > 0.0f));

    r.normal =
        rotate(T, {plane(kNormal, first, pixels.inside), plane(kNormal + 1, first, pixels.inside),
                   plane(kNormal + 2, first, pixels.inside)});
    r.distance = where(compared, -dot(r.normal, q) * gap * inverse_z);
    const F sigma = noise.depth * spread;
    r.plane_weight = where(compared & !apart, student(r.distance, sigma));
    stats[kInliers] += count(compared & !apart & (magnitude(r.distance) < 2.0f * sigma));

    const float gain = state->alignment.gain[index], offset = state->alignment.offset[index];
    const F gx = plane(kGradientX, first, pixels.inside),
            gy = plane(kGradientY, first, pixels.inside);
    r.grey = plane(kIntensity, first, pixels.inside) - 0.5f;
    r.reference_slope = rotate(T, spatial(from, gx, gy, source, reciprocal(source.z))) * gain;
    r.image_slope = spatial(to, sample.gx, sample.gy, q, inverse_z);
    const M lit = seen & !apart & finite(sample.intensity);
    const float faint = noise.min_gradient * noise.min_gradient;
    r.textured =
        lit & (gx * gx + gy * gy > faint) & (sample.gx * sample.gx + sample.gy * sample.gy > faint);
    r.error = where(lit, sample.intensity - (gain * r.grey + offset + 0.5f));
    r.grey_weight = where(lit, student(r.error, noise.intensity));
    const F per_pixel = q.z * q.z * (1 / (to.fx * to.fy));
    stats[kCrossGradient] += where(lit, dot(r.reference_slope, r.image_slope) * per_pixel);
    stats[kReferenceGradient] += where(lit, dot(r.reference_slope, r.reference_slope) * per_pixel);
    stats[kImageGradient] += where(lit, dot(r.image_slope, r.image_slope) * per_pixel);
    return true;
  }

  // An image gradient as the gradient with respect to the 3D point.
  CBKNN_HD static Vec3 spatial(const Camera& camera, F gx, F gy, const Vec3& p, F inverse_z) {
    const F x = gx * camera.fx * inverse_z, y = gy * camera.fy * inverse_z;
    return {x, y, -(x * p.x + y * p.y) * inverse_z};
  }

 private:
  CBKNN_HD F plane(int k, int first, M inside) const {
    return load(reference.surface + int64_t(k) * samples + first, inside);
  }
  // A sample weighs as much as the pixels that it stands for.
  CBKNN_HD F student(F residual, F sigma) const {
    return (kDegreesOfFreedom + 1) * thinning *
           reciprocal(kDegreesOfFreedom * sigma * sigma + residual * residual);
  }
  // One channel of two rows of two texels.
  CBKNN_HD static F bilinear(const F* top, const F* bottom, F s, F t, F& gx, F& gy) {
    const F top_slope = top[2] - top[0], bottom_slope = bottom[2] - bottom[0];
    const F upper = top[0] + s * top_slope;
    gx = top_slope + t * (bottom_slope - top_slope);
    gy = bottom[0] + s * bottom_slope - upper;
    return upper + t * gy;
  }
  CBKNN_HD Sample interpolate(F u, F v) const {
    const I column = to_int(u), row = to_int(v);
    const F s = u - to_float(column), t = v - to_float(row);
    const int width = image.camera.width;
    F top[4], bottom[4];
    gather_four(image.texels, (row * width + column) * 2, top);
    gather_four(image.texels + 2 * width, (row * width + column) * 2, bottom);
    Sample sample;
    sample.intensity = bilinear(top, bottom, s, t, sample.gx, sample.gy);
    sample.depth = bilinear(top + 1, bottom + 1, s, t, sample.depth_gx, sample.depth_gy);
    sample.has_depth = minimum(minimum(top[1], top[3]), minimum(bottom[1], bottom[3])) > 0.0f;
    return sample;
  }
};

}  // namespace cbknn::CBKNN_TARGET
