// Resamples colour and depth to what a global shutter would have seen at one instant.
#pragma once

#include "common/pyramid.h"

namespace cbknn::CBKNN_TARGET {

// A place between four pixels.
struct Tap {
  I corner;
  int run;  // as run_start. A shutter moves neighbours alike, so most vectors need no gathering
  F s, t;
  M inside;

  CBKNN_HD Tap(const Camera& camera, const Vec3& q) {
    const F inverse_z = reciprocal(q.z);
    const F u = camera.fx * q.x * inverse_z + camera.cx,
            v = camera.fy * q.y * inverse_z + camera.cy;
    const F x = clamp(u, 0.0f, camera.width - 1.0f), y = clamp(v, 0.0f, camera.height - 1.0f);
    const I column = to_int(minimum(x, camera.width - 2.0f));
    const I row = to_int(minimum(y, camera.height - 2.0f));
    corner = row * camera.width + column, s = x - to_float(column), t = y - to_float(row);
    run = run_start(corner);
    inside = (magnitude(u - x) < 1.0f) & (magnitude(v - y) < 1.0f);
  }
  CBKNN_HD F blend(const F* c) const {
    const F upper = c[0] + s * (c[1] - c[0]);
    return upper + t * (c[2] + s * (c[3] - c[2]) - upper);
  }
  CBKNN_HD F nearest(const F* c) const {
    return select(t < 0.5f, select(s < 0.5f, c[0], c[1]), select(s < 0.5f, c[2], c[3]));
  }
};

// Where the point of a pixel was when the colour image saw it, and when the depth image did.
struct ShutterWarp {
  static constexpr float kAssumedDepth = 2;  // for the parallax of pixels without depth
  Vec3 point, flow;
  F row;
  Vec3 ranged_point;
  Tap seen, ranged;

  CBKNN_HD ShutterWarp(const Camera& camera, const Shutter& shutter, const Pixels& pixels, F z)
      : point(backproject(camera, pixels.u, pixels.v, select(z > 0.0f, z, kAssumedDepth))),
        flow(flow_of(point, shutter.velocity)),
        row((pixels.v + 0.5f) * (1.0f / camera.height) - 0.5f),
        ranged_point(point - flow * (shutter.depth_delay + shutter.depth_readout * row)),
        seen(camera, point - flow * (shutter.color_readout * row)),
        ranged(camera, ranged_point) {}

  // From the four depths around `ranged`. A negative one, which is a mask, is passed on.
  CBKNN_HD F depth(const F* c) const {
    const F low = minimum(minimum(c[0], c[1]), minimum(c[2], c[3]));
    const F high = maximum(maximum(c[0], c[1]), maximum(c[2], c[3]));
    const F range = select(high < low * (1 + kSameSurface), ranged.blend(c), ranged.nearest(c));
    const F moved = range + point.z - ranged_point.z;
    const M known = seen.inside & ranged.inside & (range > 0.0f) & (moved > 0.0f);
    return select(low < 0.0f, low, where(known, moved));
  }

 private:
  CBKNN_HD static Vec3 flow_of(const Vec3& p, const float* twist) {
    return Vec3{twist[0], twist[1], twist[2]} + cross({twist[3], twist[4], twist[5]}, p);
  }
};

struct DeskewOp {
  Image image;
  Camera camera;
  Shutter shutter;
  uint8_t* color;
  float* depth;

  CBKNN_HD void operator()(int first) const {
    const Pixels pixels(first, camera.width, camera.height);
    const ShutterWarp warp(camera, shutter, pixels, load(image.depth + first, pixels.inside));
    F corners[4];
    for (int64_t plane = 0; plane < 3 * int64_t(camera.pixels()); plane += camera.pixels()) {
      fetch(image.color + plane, warp.seen, corners);
      store(color + plane + first, warp.seen.blend(corners) + 0.5f, pixels.inside);
    }
    fetch(image.depth, warp.ranged, corners);
    store(depth + first, warp.depth(corners), pixels.inside);
  }

 private:
  template <class Number>
  CBKNN_HD void fetch(const Number* plane, const Tap& at, F* corners) const {
    for (int row = 0; row < 2; ++row, plane += camera.width, corners += 2)
      if (at.run < 0)
        gather_two(plane, at.corner, corners);
      else
        corners[0] = load(plane + at.run), corners[1] = load(plane + at.run + 1);
  }
};

// The same for one level of a pyramid.
struct DeskewTexelsOp {
  Pyramid source, target;
  Shutter shutter;

  CBKNN_HD void operator()(int first) const {
    const Pixels pixels(first, source.camera.width, source.camera.height);
    F unused, z, intensities[4], depths[4];
    load_pairs(source.texels + 2 * first, pixels.inside, unused, z);
    const ShutterWarp warp(source.camera, shutter, pixels, z);
    fetch(warp.seen, 0, intensities);
    fetch(warp.ranged, 1, depths);
    store_pairs(target.texels + 2 * first, warp.seen.blend(intensities), warp.depth(depths),
                pixels.inside);
  }

 private:
  CBKNN_HD void fetch(const Tap& at, int channel, F* corners) const {
    for (int row = 0; row < 2; ++row) {
      F texels[4];
      const float* start = source.texels + 2 * row * source.camera.width;
      if (at.run < 0) {
        gather_four(start, at.corner * 2, texels);
      } else {
        load_pairs(start + 2 * at.run, texels[0], texels[1]);
        load_pairs(start + 2 * at.run + 2, texels[2], texels[3]);
      }
      corners[2 * row] = texels[channel], corners[2 * row + 1] = texels[2 + channel];
    }
  }
};

}  // namespace cbknn::CBKNN_TARGET
