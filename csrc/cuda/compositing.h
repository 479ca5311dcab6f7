// The forward and backward kernels of a tile, with and without CB-KNN.
#pragma once

#include <climits>

#include "cuda/patch.h"

namespace cbknn::CBKNN_TARGET {

// Picks out a pixel's K nearest splats during a walk: those closer than `limit`, and the first
// `ties` at exactly that distance. A walk uses up its copy.
struct Cutoff {
  float limit;
  int ties;

  template <class S>
  CBKNN_DEVICE bool admits(const Contribution<S>& c) {
    const float distance = c.distance();
    return distance < limit || (distance == limit && ties-- > 0);
  }
};

template <int kCapacity, class S>
CBKNN_DEVICE Cutoff find_cutoff(const Patch<S>& patch, int k) {
  // Ascending. Spare places are taken from the start, so the k-th distance ends up in the last one
  // and no index is a variable, which would move the array out of the registers.
  float nearest[kCapacity];
#pragma unroll
  for (int rank = 0; rank < kCapacity; ++rank) nearest[rank] = rank < kCapacity - k ? -1.0f : kFar;
  patch.walk_until(kVisibleTransmittance, [&](const Contribution<S>& c) {
    const float distance = c.distance();
#pragma unroll
    for (int rank = kCapacity - 1; rank > 0; --rank)
      nearest[rank] = fminf(nearest[rank], fmaxf(nearest[rank - 1], distance));
    nearest[0] = fminf(nearest[0], distance);
  });
  Cutoff cutoff{fminf(nearest[kCapacity - 1], kFar / 2), 0};
#pragma unroll
  for (int rank = 0; rank < kCapacity; ++rank) cutoff.ties += nearest[rank] == cutoff.limit;
  if (kIsRough<S>) cutoff.ties = INT_MAX;  // a draft takes all
  return cutoff;
}

// What the forward pass of CB-KNN leaves for the backward pass, one for each thread.
struct alignas(16) SmoothedPixel {
  Neighbourhood neighbours;
  Cutoff cutoff;
};

CBKNN_DEVICE size_t thread_in_grid() { return size_t(blockIdx.x) * kBlockThreads + threadIdx.x; }

template <class S>
struct PlainForward {
  TileLists lists;
  Camera camera;
  float* render;

  CBKNN_DEVICE void operator()() const {
    const Patch<S> patch(lists, camera);
    Blend blend;
    patch.walk([&](const Contribution<S>& c) {
      const float weight = c.falloff * c.transmittance;
      blend.add(c.splat, weight, weight);
    });
    patch.write(blend, render);
  }
};

template <class S>
struct SmoothedForward {
  TileLists lists;
  Camera camera;
  Smoothing smoothing;
  float* render;
  SmoothedPixel* saved;  // may be null

  CBKNN_DEVICE void operator()() const {
    const Patch<S> patch(lists, camera);
    if (patch.empty()) return;
    const int k = neighbour_count(smoothing, patch.centres_in_cell());
    const Cutoff cutoff = k <= 8 ? find_cutoff<8>(patch, k) : find_cutoff<kMaxNeighbours>(patch, k);
    Neighbourhood neighbours = summarise(patch, cutoff);
    patch.write(composite(patch, cutoff, neighbours), render);
    if (saved) saved[thread_in_grid()] = {neighbours, cutoff};
  }

  CBKNN_DEVICE static Neighbourhood summarise(const Patch<S>& patch, Cutoff cutoff) {
    Neighbourhood neighbours;
    neighbours.clear();
    patch.walk_until(kVisibleTransmittance, [&](const Contribution<S>& c) {
      neighbours.add(c.splat, c.dx, c.dy, c.falloff, cutoff.admits(c));
    });
    neighbours.average();
    return neighbours;
  }

  CBKNN_DEVICE Blend composite(const Patch<S>& patch, Cutoff cutoff,
                               Neighbourhood& neighbours) const {
    Blend blend;
    patch.walk([&](const Contribution<S>& c) {
      blend.add_smoothed(c.splat, c.dx, c.dy, c.falloff, cutoff.admits(c), smoothing, neighbours);
    });
    blend.add_shared_color(neighbours);
    return blend;
  }
};

template <class S, bool kSmoothed>
struct Backward {
  TileLists lists;
  Camera camera;
  Smoothing smoothing;
  const float *render, *render_gradient;
  const SmoothedPixel* saved;
  float* splat_gradients;  // (Gaussians, kSplatGradients), added to

  CBKNN_DEVICE void operator()() const {
    const Patch<S> patch(lists, camera);
    if (patch.empty()) return;
    float channels[kChannels], gradient[kChannels];
    patch.read(render, channels), patch.read(render_gradient, gradient);
    BlendBackward blend;
    blend.start(channels, gradient);
    SmoothedPixel pixel{};
    if (kSmoothed) pixel = saved[thread_in_grid()], blend.share_color(pixel.neighbours);

    patch.walk([&](const Contribution<S>& c) {
      if (!__any_sync(kWholeWarp, c.falloff > 0)) return;
      float out[kSplatGradients];
      if (kSmoothed)
        blend.step_smoothed(c.splat, c.dx, c.dy, c.falloff, pixel.cutoff.admits(c), smoothing,
                            pixel.neighbours, out);
      else
        blend.step(c.splat, c.dx, c.dy, c.falloff, out);
      float* row = splat_gradients + size_t(c.gaussian) * kSplatGradients;
      warp_totals(out, [&](int k, float total) { atomicAdd(row + k, total); });
    });
  }
};

}  // namespace cbknn::CBKNN_TARGET
