// Drafts: renders that need not follow the definition closely. Every back end draws them alike.
#pragma once

#include <type_traits>

#include "common/splat.h"

namespace cbknn::CBKNN_TARGET {

// The bits of a float, read as an integer, are its logarithm to within 0.09. This splat's exponent
// and opacity are in those units, so that one conversion gives its falloff: exactly in the centre,
// and elsewhere within 6 %, which neighbouring splats average out.
struct RoughSplat : Splat {};
template <class S>
constexpr bool kIsRough = std::is_same_v<S, RoughSplat>;

CBKNN_HD void roughen(SplatOf<F>& s) {
  constexpr float kOctave = 1 << 23;
  s.xx *= kOctave, s.xy *= kOctave, s.yy *= kOctave;
  s.opacity = to_float(bits_of(s.opacity));
}

CBKNN_HD F falloff(const RoughSplat& s, F dx, F dy) {
  constexpr float kMaxAlphaBits = 0x3f7d70c0;  // kMaxAlpha's, rounded up to what a float holds
  const F exponent = dx * (s.xx * dx + s.xy * dy) + (s.yy * dy * dy + s.opacity);
  return with_bits(to_int(clamp(exponent, 0.0f, kMaxAlphaBits)));
}
CBKNN_HD F odds(const RoughSplat&, F alpha) { return alpha * rough_reciprocal(1.0f - alpha); }

// What a draft leaves out behind a pixel is taken to look like the rest of it. Left black,
// it would teach every Gaussian to grow.
CBKNN_HD void fill_closed(F* channels, const Cutoffs& cutoffs) {
  const F silhouette = channels[kSilhouette];
  const F scale = select(silhouette > 1 - cutoffs.transmittance, reciprocal(silhouette), 1.0f);
  for (int c = 0; c < kChannels; ++c) channels[c] *= scale;
}

}  // namespace cbknn::CBKNN_TARGET
