// A warp's walk through the splats of its patch, one pixel in each lane. The warps of a tile never
// wait for one another: each skips the splats that miss it, and stops once its pixels are opaque.
#pragma once

#include "common/rough_splat.h"
#include "cuda/tiling.h"

namespace cbknn::CBKNN_TARGET {

constexpr float kFar = 3e38f;

// A splat at this lane's pixel, before CB-KNN moves it. S is Splat, or in a draft RoughSplat.
template <class S>
struct Contribution {
  const S& splat;
  const int& gaussian;
  float dx, dy;
  float falloff;        // zero if it does not contribute here
  float transmittance;  // in front of it

  // Squared, or kFar if it cannot be a neighbour. Several passes compare this for equality, so the
  // compiler must not be the one to choose which product is fused.
  CBKNN_DEVICE float distance() const {
    const bool eligible = falloff > 0 && transmittance >= kVisibleTransmittance;
    return eligible ? fmaf(dx, dx, dy * dy) : kFar;
  }
};

template <class S>
class Patch {
 public:
  CBKNN_DEVICE Patch(const TileLists& lists, const Camera& camera)
      : lists_(lists), camera_(camera) {
    const int columns = Grid(camera, kTile).columns, tile = blockIdx.x;
    x_ = tile % columns * kTile + patch_left(warp_in_block()) + lane_in_warp() % kPatchWidth;
    y_ = tile / columns * kTile + patch_top(warp_in_block()) + lane_in_warp() / kPatchWidth;
  }

  CBKNN_DEVICE bool inside() const { return x_ < camera_.width && y_ < camera_.height; }
  // Whether the whole warp lies past the image.
  CBKNN_DEVICE bool empty() const { return !__any_sync(kWholeWarp, inside()); }
  CBKNN_DEVICE int centres_in_cell() const {
    return lists_.centres[y_ / kCell * Grid(camera_, kCell).columns + x_ / kCell];
  }

  // Calls visit(Contribution) in all lanes together, front to back, until each is opaque.
  template <class Visit>
  CBKNN_DEVICE void walk(Visit visit) const {
    walk_until(0.0f, visit);
  }

  // The same, but it may stop once less than `floor` of the light gets through in each.
  template <class Visit>
  CBKNN_DEVICE void walk_until(float floor, Visit visit) const {
    const Batch& batch = shared_batch();
    floor = fmaxf(floor, lists_.cutoffs.transmittance);
    const float u = x_, v = y_;
    const int end = lists_.starts[blockIdx.x + 1];
    float transmittance = inside() ? 1.0f : 0.0f;
    for (int first = lists_.starts[blockIdx.x]; first < end; first += kWarp) {
      const int size = fetch(first + lane_in_warp(), end);
      for (int k = 0; k < size; ++k) {
        const S s{batch.splats[k].splat};
        const float dx = s.u - u, dy = s.v - v, reach = falloff(s, dx, dy);
        const float f = where(counts(reach, transmittance, lists_.cutoffs), reach);
        visit(Contribution<S>{s, batch.gaussians[k], dx, dy, f, transmittance});
        transmittance = fmaf(-f, transmittance, transmittance);
      }
      if (!__any_sync(kWholeWarp, transmittance >= floor)) return;
    }
  }

  CBKNN_DEVICE void read(const float* image, float* channels) const {
    for (int c = 0; c < kChannels; ++c) channels[c] = inside() ? image[offset(c)] : 0.0f;
  }
  CBKNN_DEVICE void write(Blend blend, float* image) const {
    if (!inside()) return;
    if (kIsRough<S>) fill_closed(blend.channels, lists_.cutoffs);
    for (int c = 0; c < kChannels; ++c) image[offset(c)] = blend.channels[c];
  }

 private:
  struct Batch {
    VisibleSplat splats[kWarp];
    int gaussians[kWarp];
  };

  CBKNN_DEVICE static Batch& shared_batch() {
    __shared__ Batch batches[kPatches];
    return batches[warp_in_block()];
  }

  // Each lane looks at one pair. Those that reach the patch go to its batch, in order.
  CBKNN_DEVICE int fetch(int pair, int end) const {
    const uint32_t key = pair < end ? lists_.keys[pair] : 0;
    const int gaussian = pair < end ? lists_.gaussians[pair] : 0;
    const bool reaches = key >> warp_in_block() & 1;
    const unsigned lanes = __ballot_sync(kWholeWarp, reaches);
    __syncwarp();  // a vote does not order the last batch's reads before these writes
    if (reaches) {
      const int slot = __popc(lanes & ((1u << lane_in_warp()) - 1));
      VisibleSplat visible = lists_.splats[gaussian];
      if (kIsRough<S>) roughen(visible.splat);
      shared_batch().splats[slot] = visible;
      shared_batch().gaussians[slot] = gaussian;
    }
    __syncwarp();
    return __popc(lanes);
  }

  CBKNN_DEVICE int64_t offset(int channel) const {
    return (int64_t(channel) * camera_.height + y_) * camera_.width + x_;
  }

  const TileLists& lists_;
  const Camera& camera_;
  int x_, y_;
};

}  // namespace cbknn::CBKNN_TARGET
