// Image pyramids, and the gradients and normals that make one a reference for alignment.
#pragma once

#include "common/geometry.h"

namespace cbknn::CBKNN_TARGET {

// Depths within this share of one another lie on one surface, and may be averaged.
constexpr float kSameSurface = 0.05f;

CBKNN_HD F luma(F red, F green, F blue) { return 0.299f * red + 0.587f * green + 0.114f * blue; }

// The mean depth of the nearest surface among some samples: a mean across an edge would float.
CBKNN_HD F nearest_surface(const F* depths, int samples) {
  F nearest = 1e9f, sum = 0, members = 0;
  for (int k = 0; k < samples; ++k)
    nearest = minimum(nearest, select(depths[k] > 0.0f, depths[k], 1e9f));
  for (int k = 0; k < samples; ++k) {
    const F z = depths[k];
    const M member = (z > 0.0f) & (z < nearest * (1 + kSameSurface));
    sum += where(member, z), members += count(member);
  }
  return sum / maximum(members, 1.0f);
}

// Whether a vector of pixels lies within one row, where its sources follow one another too.
CBKNN_HD bool in_one_row(int first, int width) { return first % width + kLanes <= width; }

// A block is sampled on a grid of kSide points a side.
template <int kSide>
struct BinDepthOp {
  const float* depth;
  int stride, factor;
  float near, far;
  float* binned;
  int width, height;

  CBKNN_HD void operator()(int first) const {
    const M inside = lane_index() + first < width * height;
    F samples[kSide * kSide];
    if (kSide <= 2 && in_one_row(first, width))
      load_blocks(first, samples);
    else
      gather_blocks(first, samples);
    for (F& z : samples) z = where((z >= near) & (z <= far), z);
    store(binned + first, nearest_surface(samples, kSide * kSide), inside);
  }

 private:
  CBKNN_HD void load_blocks(int first, F* samples) const {
    const float* corner = depth + (first / width * stride + first % width) * kSide;
    if constexpr (kSide == 1) samples[0] = load(corner);
    if constexpr (kSide == 2)
      for (int row = 0; row < 2; ++row)
        load_pairs(corner + row * stride, samples[2 * row], samples[2 * row + 1]);
  }
  CBKNN_HD void gather_blocks(int first, F* samples) const {
    const Pixels pixels(first, width, height);
    const I corner = (to_int(where(pixels.inside, pixels.v)) * stride + to_int(pixels.u)) * factor;
    for (int k = 0; k < kSide * kSide; ++k) {
      const int row = (2 * (k / kSide) + 1) * factor / (2 * kSide);
      const int column = (2 * (k % kSide) + 1) * factor / (2 * kSide);
      samples[k] = gather(depth + row * stride + column, corner);
    }
  }
};

struct ImageTexelsOp {
  Image image;
  Pyramid level;

  CBKNN_HD void operator()(int first) const {
    const int64_t pixels = level.camera.pixels();
    const M inside = lane_index() + first < int(pixels);
    const uint8_t* red = image.color + first;
    const F grey =
        luma(load(red, inside), load(red + pixels, inside), load(red + 2 * pixels, inside));
    const F z = load(image.depth + first, inside);
    const M masked = z < 0.0f;
    store_pairs(level.texels + 2 * first, select(masked, NAN, grey * (1 / 255.0f)),
                where(!masked, z), inside);
  }
};

struct RenderTexelsOp {
  const float* render;
  float min_silhouette;
  Pyramid level;

  CBKNN_HD void operator()(int first) const {
    const int64_t pixels = level.camera.pixels();
    const M inside = lane_index() + first < int(pixels);
    F value[kChannels];
    for (int c = 0; c < kChannels; ++c) value[c] = load(render + c * pixels + first, inside);
    const M solid = value[kSilhouette] > min_silhouette;
    const F scale = 1.0f / value[kSilhouette];
    store_pairs(level.texels + 2 * first,
                select(solid, luma(value[0], value[1], value[2]) * scale, NAN),
                where(solid, value[kDepth] * scale), inside);
  }
};

struct HalveOp {
  Pyramid fine, coarse;

  CBKNN_HD void operator()(int first) const {
    const int width = fine.camera.width, half = coarse.camera.width;
    F top[4], bottom[4];
    if (in_one_row(first, half)) {
      const float* corner = fine.texels + (first / half * width + first % half) * 4;
      load_fours(corner, top), load_fours(corner + 2 * width, bottom);
    } else {
      const Pixels pixels(first, half, coarse.camera.height);
      const I corner = (to_int(where(pixels.inside, pixels.v)) * width + to_int(pixels.u)) * 4;
      gather_four(fine.texels, corner, top), gather_four(fine.texels + 2 * width, corner, bottom);
    }
    const F depths[4] = {top[1], top[3], bottom[1], bottom[3]};
    store_pairs(coarse.texels + 2 * first, 0.25f * (top[0] + top[2] + bottom[0] + bottom[2]),
                nearest_surface(depths, 4), lane_index() + first < coarse.camera.pixels());
  }
};

struct SurfaceOp {
  Pyramid level;
  int thinning, samples;
  int reach;  // normals span this many pixels each way, to average out depth noise

  CBKNN_HD void operator()(int sample) const {
    const Camera& camera = level.camera;
    const int first = Pyramid::pixel_of(sample, thinning);
    const Pixels pixels(first, camera.width, camera.height);
    const float margin = reach;
    const M interior = (pixels.u >= margin) & (pixels.u < camera.width - margin) &
                       (pixels.v >= margin) & (pixels.v < camera.height - margin);
    F planes[kSurfacePlanes];
    load_pairs(level.texels + 2 * first, interior, planes[kIntensity], planes[kZ]);
    const F z = planes[kZ];

    Vec3 tangents[2];
    M smooth = interior;
    for (int axis = 0; axis < 2; ++axis) {
      const int step = axis ? camera.width : 1;
      F before, after, z_before, z_after, unused;
      load_pairs(level.texels + 2 * (first - step), interior, before, unused);
      load_pairs(level.texels + 2 * (first + step), interior, after, unused);
      planes[kGradientX + axis] = 0.5f * (after - before);
      load_pairs(level.texels + 2 * (first - reach * step), interior, unused, z_before);
      load_pairs(level.texels + 2 * (first + reach * step), interior, unused, z_after);
      // Inverse depth is linear across a plane, however slanted.
      const F bend = z * (z_before + z_after) - 2.0f * z_before * z_after;
      smooth = smooth & (magnitude(bend) < kSameSurface * z_before * z_after);
      const float du = axis ? 0 : margin, dv = axis ? margin : 0;
      tangents[axis] = backproject(camera, pixels.u + du, pixels.v + dv, z_after) -
                       backproject(camera, pixels.u - du, pixels.v - dv, z_before);
    }
    const Vec3 normal = cross(tangents[0], tangents[1]);
    const F scale = where(smooth & (z > 0.0f), inverse_root(dot(normal, normal) + 1e-30f));
    planes[kNormal] = normal.x * scale, planes[kNormal + 1] = normal.y * scale;
    planes[kNormal + 2] = normal.z * scale;

    const M known = finite(planes[kIntensity] + planes[kGradientX] + planes[kGradientY]);
    for (int k = 0; k < kSurfacePlanes; ++k)
      store(level.surface + int64_t(k) * samples + sample, where(known, planes[k]),
            lane_index() + sample < samples);
  }
};

}  // namespace cbknn::CBKNN_TARGET
