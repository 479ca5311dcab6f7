// CB-KNN on a strip of pixels, one in each lane.
#pragma once

#include "cpu/selection.h"
#include "cpu/tile.h"

namespace cbknn::CBKNN_TARGET {

// A splat of the tile that reached the strip, and the lanes it reached and is a neighbour of.
struct Hit {
  int splat;
  uint16_t contributes, near;
};

template <class S>
class SmoothedStrip {
 public:
  CBKNN_HD SmoothedStrip(const Strip& strip, const Splat* splats, const Smoothing& smoothing)
      : strip_(strip), splats_(splats), smoothing_(smoothing), u_(strip.u()), v_(strip.v()) {}

  // `ids` are the candidates, nearest first. `falloffs` and `distances` have room for them and
  // kCapacity more. Returns how many hits it wrote.
  template <int kCapacity>
  CBKNN_HD int forward(const int* ids, int size, int k, const Cutoffs cutoffs, F* falloffs,
                       F* distances, Hit* hits, Neighbourhood& saved, float* render) const {
    const auto [kept, visible] = measure(ids, size, cutoffs, falloffs, distances, hits);
    F nearest[kCapacity];
    find_least<kCapacity>(distances, visible, nearest);
    Neighbourhood neighbours = summarise(nearest, k, falloffs, distances, hits, visible);
    Blend blend;
    for (int i = 0; i < visible; ++i) {
      const S s{splats_[hits[i].splat]};
      blend.add_smoothed(s, s.u - u_, s.v - v_, falloffs[i], from_bits(hits[i].near), smoothing_,
                         neighbours);
    }
    for (int i = visible; i < kept; ++i) {
      const F weight = falloffs[i] * blend.transmittance;
      blend.add(splats_[hits[i].splat], weight, weight);
      blend.transmittance -= weight;
    }
    blend.add_shared_color(neighbours);
    if (kIsRough<S>) fill_closed(blend.channels, cutoffs);
    strip_.write(blend.channels, render);
    saved = neighbours;
    return kept;
  }

  // Adds each hit's gradient to its splat's row.
  CBKNN_HD void backward(const Hit* hits, int size, const Neighbourhood& neighbours,
                         const float* render, const float* render_gradient, const int* pairs,
                         float* pair_gradients) const {
    F channels[kChannels], gradient[kChannels], out[kSplatGradients];
    strip_.read(render, channels), strip_.read(render_gradient, gradient);
    BlendBackward blend;
    blend.start(channels, gradient), blend.share_color(neighbours);
    for (const Hit* hit = hits; hit < hits + size; ++hit) {
      const S s{splats_[hit->splat]};
      const F dx = s.u - u_, dy = s.v - v_;
      const F f = where(from_bits(hit->contributes), falloff(s, dx, dy));
      if (hit->near)
        blend.step_smoothed(s, dx, dy, f, from_bits(hit->near), smoothing_, neighbours, out);
      else
        blend.step(s, dx, dy, f, out);
      add_totals(pair_gradients + size_t(pairs[hit->splat]) * kGradientRow, out);
    }
  }

 private:
  struct Counts {
    int hits, visible;  // no hit from `visible` on can be a neighbour
  };

  // Leaves each hit's falloff, and its squared distance where it may be a neighbour.
  CBKNN_HD Counts measure(const int* ids, int size, const Cutoffs cutoffs, F* falloffs,
                          F* distances, Hit* hits) const {
    const float least_visible = std::max(kVisibleTransmittance, cutoffs.transmittance);
    F transmittance = count(strip_.inside());
    int kept = 0, visible = 0;
    for (int i = 0; i < size; ++i) {
      const M open = transmittance >= cutoffs.transmittance;
      if (!any(open)) break;
      const S s{splats_[ids[i]]};
      const F dx = s.u - u_, dy = s.v - v_, f = falloff(s, dx, dy);
      const M reaches = f >= cutoffs.alpha, contributes = reaches & open;
      const M eligible = reaches & (transmittance >= least_visible);
      // Closed lanes go on darkening, unseen, which keeps `open` out of this chain of products.
      transmittance *= select(reaches, 1.0f - f, 1.0f);
      falloffs[kept] = where(contributes, f);
      distances[kept] = select(eligible, dx * dx + dy * dy, kFar);
      hits[kept] = {ids[i], uint16_t(bits(contributes)), 0};
      kept += kStrips == 1 || any(contributes);  // candidates all but always reach a whole patch
      visible = any(eligible) ? kept : visible;
    }
    return {kept, visible};
  }

  // Of the splats at exactly the k-th distance, the front-most are taken; a draft takes all.
  CBKNN_HD Neighbourhood summarise(const F* nearest, int k, const F* falloffs, const F* distances,
                                   Hit* hits, int size) const {
    const F limit = minimum(nearest[k - 1], kFar / 2);
    F ties = 0;
    for (int rank = 0; rank < k; ++rank) ties += count(nearest[rank] == limit);
    Neighbourhood neighbours;
    neighbours.clear();
    for (int i = 0; i < size; ++i) {
      const M tied = distances[i] == limit;
      const M near =
          kIsRough<S> ? distances[i] <= limit : (distances[i] < limit) | (tied & (ties > 0.0f));
      ties = select(tied, ties - 1.0f, ties);
      hits[i].near = uint16_t(bits(near));
      const S s{splats_[hits[i].splat]};
      neighbours.add(s, s.u - u_, s.v - v_, falloffs[i], near);
    }
    neighbours.average();
    return neighbours;
  }

  const Strip strip_;
  const Splat* splats_;
  const Smoothing smoothing_;
  const F u_, v_;
};

}  // namespace cbknn::CBKNN_TARGET
