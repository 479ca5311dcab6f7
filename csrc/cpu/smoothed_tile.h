// Compositing with CB-KNN, one patch after another: a pixel must see all its splats to draw any.
#pragma once

#include "cpu/smoothed_strip.h"

namespace cbknn::CBKNN_TARGET {

// Copies the `values` whose `masks` share a bit with `wanted`. Arrays have a vector of slack.
inline int filter(const int* masks, uint32_t wanted, const int* values, int size, int* out) {
  int kept = 0;
#if CBKNN_LANES == 16
  for (int i = 0; i < size; i += kLanes) {
    const __mmask16 keep = _mm512_mask_test_epi32_mask(
        (lane_index() < size - i).v, _mm512_loadu_si512(masks + i), _mm512_set1_epi32(int(wanted)));
    _mm512_storeu_si512(out + kept,
                        _mm512_maskz_compress_epi32(keep, _mm512_loadu_si512(values + i)));
    kept += __builtin_popcount(keep);
  }
#else
  for (int i = 0; i < size; ++i) out[kept] = values[i], kept += (masks[i] & wanted) != 0;
#endif
  return kept;
}

// What a forward pass works in, and leaves for the backward pass.
class SmoothedTile {
 public:
  // A thread's working memory.
  struct Scratch {
    Buffer<int> order, band_ids, band_patches, ids;
    Buffer<F> falloffs, distances;
  };

  template <class S>
  void forward(const Tile tile, const TileSplats& list, const VisibleSplat* splats,
               const Smoothing smoothing, const Cutoffs cutoffs, bool for_backward,
               Scratch& scratch, float* render) {
    copy(list, splats, scratch);
    int centres[kCells][kCells] = {};
    count_centres(tile, list.size, centres);
    int *band_ids = scratch.band_ids.data(), *band_patches = scratch.band_patches.data();
    int *ids = scratch.ids.data(), in_band = 0, used = 0, strips = 0;
    F *falloffs = scratch.falloffs.data(), *distances = scratch.distances.data();
    for_each_patch(tile.in_image(), [&](int patch) {
      const int band = patch / kBands, column = patch % kBands;
      if (column == 0) {
        const int* half = list.reached[patch / 32].data();
        in_band = filter(half, 0xffu << patch % 32, scratch.order.data(), list.size, band_ids);
        filter(half, 0xffu << patch % 32, half, list.size, band_patches);
      }
      const int size = filter(band_patches, 1u << patch % 32, band_ids, in_band, ids);
      const int k =
          neighbour_count(smoothing, centres[band * kPatch / kCell][column * kPatch / kCell]);
      for (int part = 0; part < kStrips; ++part) {
        if (hits_.size() <= size_t(used) + size) hits_.resize(size_t(used) * 3 / 2 + size + 1);
        const SmoothedStrip<S> strip(tile.strip(patch, part), splats_.data(), smoothing);
        Neighbourhood& saved = neighbours_[strips];
        const int hits =
            k <= 8 ? strip.template forward<8>(ids, size, k, cutoffs, falloffs, distances,
                                               &hits_[used], saved, render)
                   : strip.template forward<kMaxNeighbours>(ids, size, k, cutoffs, falloffs,
                                                            distances, &hits_[used], saved, render);
        if (for_backward) hit_ends_[strips++] = used += hits;
      }
    });
  }

  // Adds to the rows of `pair_gradients`.
  template <class S>
  void backward(const Tile tile, const Smoothing smoothing, const float* render,
                const float* render_gradient, float* pair_gradients) const {
    int used = 0, strips = 0;
    for_each_patch(tile.in_image(), [&](int patch) {
      for (int part = 0; part < kStrips; ++part, used = hit_ends_[strips++])
        SmoothedStrip<S>(tile.strip(patch, part), splats_.data(), smoothing)
            .backward(&hits_[used], hit_ends_[strips] - used, neighbours_[strips], render,
                      render_gradient, pairs_.data(), pair_gradients);
    });
  }

 private:
  static constexpr int kCells = kTile / kCell;

  void copy(const TileSplats& list, const VisibleSplat* splats, Scratch& scratch) {
    const size_t room = size_t(list.size) + std::max(kLanes, kMaxNeighbours);
    for (Buffer<int>* ints :
         {&scratch.order, &scratch.band_ids, &scratch.band_patches, &scratch.ids, &pairs_})
      ints->reserve(room);
    scratch.falloffs.reserve(room), scratch.distances.reserve(room), splats_.reserve(room);
    neighbours_.reserve(kPatches * kStrips);
    for (int i = 0, size = list.size; i < size; ++i)
      splats_[i] = splats[list.splats[i]].splat, pairs_[i] = list.keys[i].pair,
      scratch.order[i] = i;
  }

  void count_centres(const Tile& tile, int size, int (&centres)[kCells][kCells]) const {
    for (int i = 0; i < size; ++i) {
      const float x = splats_[i].u + 0.5f - tile.left, y = splats_[i].v + 0.5f - tile.top;
      const bool inside = (x >= 0) & (x < kTile) & (y >= 0) & (y < kTile);
      centres[int(inside ? y : 0) / kCell][int(inside ? x : 0) / kCell] += inside;
    }
  }

  Buffer<Splat> splats_;
  Buffer<int> pairs_;
  Buffer<Neighbourhood> neighbours_;
  std::vector<Hit> hits_;
  int hit_ends_[kPatches * kStrips];
};

}  // namespace cbknn::CBKNN_TARGET
