// Compositing without CB-KNN, one splat after another, with the tile's pixels in the first cache.
// So a splat's gradient is summed in registers, and its lanes are added up once for the whole tile.
#pragma once

#include "cpu/tile.h"

namespace cbknn::CBKNN_TARGET {

class PlainTile {
 public:
  template <class S, bool kForBackward>
  void forward(const Tile tile, const TileSplats& list, const VisibleSplat* splats,
               const Cutoffs cutoffs, float* render) {
    Pixel pixels[kPatches][kStrips];
    Patches open = tile.in_image();
    for_each_patch(open, [&](int patch) {
      for (int part = 0; part < kStrips; ++part)
        pixels[patch][part] = {{0.0f, 0.0f, 0.0f, 0.0f}, count(tile.strip(patch, part).inside())};
    });
    if (kForBackward) drawn_.reserve(list.size + 1);
    int kept = 0;
    for (int first = 0; first < list.size && open; first += kBatch) {
      Drawn batch[kBatch];
      int size = 0;
      for (int i = first; i < std::min(first + kBatch, list.size); ++i) {
        batch[size] = {list.patches(i) & open, list.splats[i], list.keys[i].pair};
        size += batch[size].patches != 0;
      }
      for (Drawn* d = batch; d < batch + size; ++d) {
        const S s{splats[d->splat].splat};
        Patches contributed = 0;
        walk(tile, s, d->patches, [&](int patch, int part, F dx, F dy) {
          Pixel& pixel = pixels[patch][part];
          const F f = falloff(s, dx, dy);
          const M contributes = counts(f, pixel.transmittance, cutoffs);
          const F weight = where(contributes, f * pixel.transmittance);
          for (int c = 0; c < 3; ++c) pixel.channels[c] += weight * s.color[c];
          pixel.channels[kDepth] += weight * s.depth;
          pixel.transmittance -= weight;
          if (kForBackward) contributed |= Patches(any(contributes)) << patch;
        });
        d->patches = contributed;
      }
      for (int i = 0; kForBackward && i < size; ++i)
        drawn_[kept] = batch[i], kept += batch[i].patches != 0;
      open = still_open(open, pixels, cutoffs.transmittance);
    }
    size_ = kept;
    for_each_patch(tile.in_image(), [&](int patch) {
      for (int part = 0; part < kStrips; ++part) {
        const Pixel& pixel = pixels[patch][part];
        const F* c = pixel.channels;
        F channels[] = {c[0], c[1], c[2], c[kDepth], 1.0f - pixel.transmittance};
        if (kIsRough<S>) fill_closed(channels, cutoffs);
        tile.strip(patch, part).write(channels, render);
      }
    });
  }

  // Adds to the rows of `pair_gradients`.
  template <class S>
  void backward(const Tile tile, const VisibleSplat* splats, const Cutoffs cutoffs,
                const float* render, const float* render_gradient, float* pair_gradients) const {
    if (!size_) return;
    BlendBackward pixels[kPatches][kStrips];
    for_each_patch(tile.in_image(), [&](int patch) {
      for (int part = 0; part < kStrips; ++part) {
        F channels[kChannels], gradient[kChannels];
        const Strip strip = tile.strip(patch, part);
        strip.read(render, channels), strip.read(render_gradient, gradient);
        pixels[patch][part].start(channels, gradient);
      }
    });
    for (int i = 0; i < size_; ++i) {
      const Drawn &d = drawn_[i], &soon = drawn_[std::min(i + kAhead, size_ - 1)];
      __builtin_prefetch(&splats[soon.splat].splat.u);
      __builtin_prefetch(&splats[soon.splat].splat.depth);
      __builtin_prefetch(pair_gradients + size_t(soon.pair) * kGradientRow);
      __builtin_prefetch(pair_gradients + size_t(soon.pair + 1) * kGradientRow - 1);
      const S s{splats[d.splat].splat};
      F sums[kSplatGradients];
      for (F& sum : sums) sum = 0.0f;
      walk(tile, s, d.patches, [&](int patch, int part, F dx, F dy) {
        BlendBackward& pixel = pixels[patch][part];
        const F f = falloff(s, dx, dy);
        F out[kSplatGradients];
        pixel.step(s, dx, dy, where(counts(f, pixel.transmittance, cutoffs), f), out);
        for (int k = 0; k < kSplatGradients; ++k) sums[k] += out[k];
      });
      add_totals(pair_gradients + size_t(d.pair) * kGradientRow, sums);
    }
  }

 private:
  // Opaque patches are closed only between batches, so that no branch waits for a pixel's value.
  static constexpr int kBatch = 32, kAhead = 8;

  struct Pixel {
    F channels[kSilhouette], transmittance;
  };
  struct Drawn {
    Patches patches;
    int splat, pair;
  };
  struct Corners {
    float x[kPatches], y[kPatches];

    constexpr Corners() : x(), y() {
      for (int k = 0; k < kPatches; ++k) x[k] = k % kBands * kPatch, y[k] = k / kBands * kPatch;
    }
  };

  // Calls visit(patch, part, dx, dy) for each strip of the patches.
  template <class Visit>
  CBKNN_HD static void walk(const Tile& tile, const Splat& s, Patches patches, Visit visit) {
    static constexpr Corners kCorners;
    const Strip origin = tile.strip(0, 0);
    const F dx = s.u - origin.u(), dy = s.v - origin.v();
    do {
      const int patch = __builtin_ctzll(patches);
      const F x = dx - kCorners.x[patch], y = dy - kCorners.y[patch];
#pragma GCC unroll 2
      for (int part = 0; part < kStrips; ++part)
        visit(patch, part, x - float(part * kStripWidth % kPatch),
              y - float(part * kStripWidth / kPatch * kStripHeight));
    } while (patches &= patches - 1);
  }

  CBKNN_HD static Patches still_open(Patches open, const Pixel (*pixels)[kStrips], float least) {
    Patches result = 0;
    for_each_patch(open, [&](int patch) {
      F most = pixels[patch][0].transmittance;
      for (int part = 1; part < kStrips; ++part)
        most = maximum(most, pixels[patch][part].transmittance);
      result |= Patches(any(most >= least)) << patch;
    });
    return result;
  }

  Buffer<Drawn> drawn_;
  int size_ = 0;
};

}  // namespace cbknn::CBKNN_TARGET
