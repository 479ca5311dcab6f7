// Resamples colour and depth to what a global shutter would have seen at one instant.
#pragma once

#include "common/pyramid.h"

namespace cbknn::CBKNN_TARGET {

struct DeskewOp {
  static constexpr float kAssumedDepth = 2;  // for the parallax of pixels without depth
  Image image;
  Camera camera;
  Shutter shutter;
  uint8_t* color;
  float* depth;

  CBKNN_HD void operator()(int first) const {
    const Pixels pixels(first, camera.width, camera.height);
    const F z = load(image.depth + first, pixels.inside);
    const Vec3 p = backproject(camera, pixels.u, pixels.v, select(z > 0.0f, z, kAssumedDepth));
    const float* twist = shutter.velocity;
    const Vec3 flow = Vec3{twist[0], twist[1], twist[2]} + cross({twist[3], twist[4], twist[5]}, p);
    const F row = (pixels.v + 0.5f) * (1.0f / camera.height) - 0.5f;

    const Tap seen = tap(p - flow * (shutter.color_readout * row));
    for (int64_t plane = 0; plane < 3 * int64_t(camera.pixels()); plane += camera.pixels()) {
      F corners[4];
      fetch(image.color + plane, seen, corners);
      store(color + plane + first, seen.blend(corners) + 0.5f, pixels.inside);
    }

    const Vec3 q = p - flow * (shutter.depth_delay + shutter.depth_readout * row);
    const Tap ranged = tap(q);
    F corners[4];
    fetch(image.depth, ranged, corners);
    const F low = minimum(minimum(corners[0], corners[1]), minimum(corners[2], corners[3]));
    const F high = maximum(maximum(corners[0], corners[1]), maximum(corners[2], corners[3]));
    const F range =
        select(high < low * (1 + kSameSurface), ranged.blend(corners), ranged.nearest(corners));
    const F moved = range + p.z - q.z;
    const M known = seen.inside & ranged.inside & (range > 0.0f) & (moved > 0.0f);
    store(depth + first, select(low < 0.0f, low, where(known, moved)), pixels.inside);
  }

 private:
  struct Tap {
    I corner;
    F s, t;
    M inside;

    CBKNN_HD F blend(const F* c) const {
      const F upper = c[0] + s * (c[1] - c[0]);
      return upper + t * (c[2] + s * (c[3] - c[2]) - upper);
    }
    CBKNN_HD F nearest(const F* c) const {
      return select(t < 0.5f, select(s < 0.5f, c[0], c[1]), select(s < 0.5f, c[2], c[3]));
    }
  };

  CBKNN_HD Tap tap(const Vec3& q) const {
    const F inverse_z = reciprocal(q.z);
    const F u = camera.fx * q.x * inverse_z + camera.cx,
            v = camera.fy * q.y * inverse_z + camera.cy;
    const F x = clamp(u, 0.0f, camera.width - 1.0f), y = clamp(v, 0.0f, camera.height - 1.0f);
    const I column = to_int(minimum(x, camera.width - 2.0f));
    const I row = to_int(minimum(y, camera.height - 2.0f));
    return {row * camera.width + column, x - to_float(column), y - to_float(row),
            M((magnitude(u - x) < 1.0f) & (magnitude(v - y) < 1.0f))};
  }

  template <class Number>
  CBKNN_HD void fetch(const Number* plane, const Tap& at, F* corners) const {
    gather_two(plane, at.corner, corners);
    gather_two(plane + camera.width, at.corner, corners + 2);
  }
};

}  // namespace cbknn::CBKNN_TARGET
