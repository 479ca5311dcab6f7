// What a projected Gaussian does at a pixel, forward and backward, with and without CB-KNN.
#pragma once

#include "common/geometry.h"

namespace cbknn::CBKNN_TARGET {

constexpr float kMinAlpha = 1 / 255.0f, kMaxAlpha = 0.99f;
constexpr float kVisibleTransmittance = 9e-3f, kMinTransmittance = 9e-5f;
constexpr float kEpsilon = 1e-6f, kLog2e = 1.44269504f;
constexpr int kCell = 8, kMaxNeighbours = 16;

// With d = centre - pixel, the falloff is opacity * 2^(xx dx^2 + xy dx dy + yy dy^2).
template <class Number>
struct SplatOf {
  Number u, v, xx, xy, yy, opacity, color[3], depth;
};
using Splat = SplatOf<float>;

// A splat's gradient is kept as sums over pixels of h = dL/d(log falloff) times powers of d,
// then the colour's and the depth's. The projection's backward pass finishes them.
enum SplatGradient { kH, kHx, kHy, kHxx, kHxy, kHyy, kDColor, kDDepth = 9, kSplatGradients };

CBKNN_HD F falloff(const Splat& s, F dx, F dy) {
  return minimum(s.opacity * power_of_two(dx * (s.xx * dx + s.xy * dy) + s.yy * dy * dy),
                 kMaxAlpha);
}

CBKNN_HD F odds(const Splat&, F alpha) { return alpha * reciprocal(1.0f - alpha); }

// A draft's cut-offs, or without one the definition's.
inline Cutoffs cutoffs_of(const Cutoffs* draft) {
  return draft ? *draft : Cutoffs{kMinAlpha, kMinTransmittance};
}

// Whether a splat adds to a pixel, given its falloff there and the light that reaches it.
CBKNN_HD M counts(F f, F transmittance, const Cutoffs& cutoffs) {
  return (f >= cutoffs.alpha) & (transmittance >= cutoffs.transmittance);
}

// K for a cell of kCell x kCell pixels that holds `centres` projected centres.
CBKNN_HD int neighbour_count(const Smoothing& smoothing, int centres) {
  const float density = centres / float(kCell * kCell);
  const float growth = smoothing.beta * smoothing.motion / (density + kEpsilon);
  return int(fminf(kMaxNeighbours, smoothing.k0 * fmaxf(1, growth) + 0.5f));
}

// A pixel's K nearest splats, summarised. The forward pass leaves this for the backward pass.
struct Neighbourhood {
  F dx, dy;    // centroid - pixel
  F color[3];  // mean, weighted by falloff
  F falloffs;  // their sum
  F weight;    // the sum of the neighbours' compositing weights
  F members;

  CBKNN_HD void clear() {
    dx = dy = color[0] = color[1] = color[2] = falloffs = weight = members = 0;
  }
  CBKNN_HD void add(const Splat& s, F splat_dx, F splat_dy, F f, M near) {
    f = where(near, f);
    members += count(near), dx += where(near, splat_dx), dy += where(near, splat_dy);
    falloffs += f;
    for (int c = 0; c < 3; ++c) color[c] += f * s.color[c];
  }
  CBKNN_HD void average() {
    members = maximum(members, 1.0f), falloffs = maximum(falloffs, 1e-20f);
    dx = dx / members, dy = dy / members;
    const F share = reciprocal(falloffs);
    for (int c = 0; c < 3; ++c) color[c] *= share;
  }
  // Move a neighbour's offset `alpha` pixels toward the centroid.
  CBKNN_HD void pull(float alpha, M near, F& splat_dx, F& splat_dy) const {
    const F x = dx - splat_dx, y = dy - splat_dy;
    const F step = where(near, alpha * inverse_root(x * x + y * y + kEpsilon * kEpsilon));
    splat_dx += step * x, splat_dy += step * y;
  }
};

// Front-to-back compositing of one pixel.
struct Blend {
  F channels[kChannels], transmittance;

  CBKNN_HD Blend() : transmittance(1.0f) {
    for (int c = 0; c < kChannels; ++c) channels[c] = 0;
  }
  CBKNN_HD void add(const Splat& s, F weight, F color_weight) {
    for (int c = 0; c < 3; ++c) channels[c] += color_weight * s.color[c];
    channels[kDepth] += weight * s.depth;
    channels[kSilhouette] += weight;
  }
  // `f` is the falloff before the move, and zero where the splat does not contribute.
  template <class S>
  CBKNN_HD void add_smoothed(const S& s, F dx, F dy, F f, M near, const Smoothing& smoothing,
                             Neighbourhood& neighbours) {
    if (smoothing.position) {
      neighbours.pull(smoothing.alpha, near, dx, dy);
      f = select(near, falloff(s, dx, dy), f);
    }
    const F weight = f * transmittance;
    const F shared = smoothing.color ? where(near, weight) : F(0.0f);
    neighbours.weight += shared;
    add(s, weight, weight - shared);
    transmittance -= weight;
  }
  CBKNN_HD void add_shared_color(const Neighbourhood& neighbours) {
    for (int c = 0; c < 3; ++c) channels[c] += neighbours.weight * neighbours.color[c];
  }
};

// The backward pass of one pixel. It also runs front to back: what lies behind a splat is the
// pixel's final value less what has been composited so far.
struct BlendBackward {
  F d[kChannels], behind, transmittance;
  F shared_shade, color_share;

  CBKNN_HD void start(const F* channels, const F* gradient) {
    behind = 0.0f, transmittance = 1.0f;
    for (int c = 0; c < kChannels; ++c) d[c] = gradient[c], behind += gradient[c] * channels[c];
  }
  CBKNN_HD void share_color(const Neighbourhood& neighbours) {
    shared_shade = shade(neighbours.color);
    color_share = neighbours.weight / neighbours.falloffs;
  }

  // `f` is zero where the splat does not contribute. `out` receives kSplatGradients values.
  template <class S>
  CBKNN_HD void step(const S& s, F dx, F dy, F f, F* out) {
    F weight;
    const F h = advance(s, f, shade(s.color), weight);
    moments(h, dx, dy, out);
    appearance(weight, weight, out);
  }

  template <class S>
  CBKNN_HD void step_smoothed(const S& s, F dx, F dy, F f, M near, const Smoothing& smoothing,
                              const Neighbourhood& neighbours, F* out) {
    F moved_dx = dx, moved_dy = dy, alpha = f, weight;
    if (smoothing.position) {
      neighbours.pull(smoothing.alpha, near, moved_dx, moved_dy);
      alpha = select(near, falloff(s, moved_dx, moved_dy), f);
    }
    const F own_shade = shade(s.color);
    const F used_shade = smoothing.color ? select(near, shared_shade, own_shade) : own_shade;
    moments(advance(s, alpha, used_shade, weight), moved_dx, moved_dy, out);
    if (!smoothing.color) return appearance(weight, weight, out);
    // The mean colour's weights are the falloffs before the move.
    const F share = color_share * f;
    F unmoved[kDColor];
    moments(where(near & (f < kMaxAlpha), share * (own_shade - shared_shade)), dx, dy, unmoved);
    for (int k = 0; k < kDColor; ++k) out[k] += unmoved[k];
    appearance(weight, select(near, share, weight), out);
  }

 private:
  template <class Number>
  CBKNN_HD F shade(const Number* color) const {
    return d[0] * color[0] + d[1] * color[1] + d[2] * color[2];
  }
  template <class S>
  CBKNN_HD F advance(const S& s, F alpha, F shade, F& weight) {
    weight = alpha * transmittance;
    transmittance -= weight;
    const F own = weight * (shade + d[kDepth] * s.depth + d[kSilhouette]);
    behind -= own;
    return where(alpha < kMaxAlpha, own - behind * odds(s, alpha));
  }
  CBKNN_HD static void moments(F h, F dx, F dy, F* out) {
    out[kH] = h, out[kHx] = h * dx, out[kHy] = h * dy;
    out[kHxx] = out[kHx] * dx, out[kHxy] = out[kHx] * dy, out[kHyy] = out[kHy] * dy;
  }
  CBKNN_HD void appearance(F weight, F color_weight, F* out) const {
    for (int c = 0; c < 3; ++c) out[kDColor + c] = color_weight * d[c];
    out[kDDepth] = weight * d[kDepth];
  }
};

}  // namespace cbknn::CBKNN_TARGET
