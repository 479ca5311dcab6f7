// The part of simd.h for AVX2, SSE2 and NEON, whose truth values are vectors of all-ones words.
#pragma once

namespace cbknn::CBKNN_TARGET {

struct M {
  Ints v;
};

CBKNN_HD M operator<(F a, F b) { return {a.v < b.v}; }
CBKNN_HD M operator<=(F a, F b) { return {a.v <= b.v}; }
CBKNN_HD M operator==(F a, F b) { return {a.v == b.v}; }
CBKNN_HD M operator<(I a, I b) { return {a.v < b.v}; }
CBKNN_HD M operator&(M a, M b) { return {a.v & b.v}; }
CBKNN_HD M operator|(M a, M b) { return {a.v | b.v}; }
CBKNN_HD M operator!(M a) { return {~a.v}; }
CBKNN_HD M from_bits(unsigned b) { return {(int(b) & (1 << lane_index().v)) != 0}; }
CBKNN_HD F select(M m, F a, F b) { return Floats((m.v & Ints(a.v)) | (~m.v & Ints(b.v))); }

#if CBKNN_LANES == 8
CBKNN_HD unsigned bits(M m) { return _mm256_movemask_ps(__m256(m.v)); }
CBKNN_HD F minimum(F a, F b) { return Floats(_mm256_min_ps(a.v, b.v)); }
CBKNN_HD F maximum(F a, F b) { return Floats(_mm256_max_ps(a.v, b.v)); }
CBKNN_HD F square_root(F a) { return Floats(_mm256_sqrt_ps(a.v)); }
template <class Address>
CBKNN_HD Floats quads(Address address, int lane) {
  return _mm256_loadu2_m128(address(lane + 4), address(lane));
}
CBKNN_HD void store_rows(float* p, int stride, F a) { _mm256_storeu2_m128(p + stride, p, a.v); }
CBKNN_HD __m128 add_quads(Floats v) {
  return _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
}
#else
#ifdef __SSE2__
CBKNN_HD unsigned bits(M m) { return _mm_movemask_ps(__m128(m.v)); }
CBKNN_HD F square_root(F a) { return Floats(_mm_sqrt_ps(a.v)); }
#else
CBKNN_HD unsigned bits(M m) { return vaddvq_s32(int32x4_t(m.v & Ints{1, 2, 4, 8})); }
CBKNN_HD F square_root(F a) { return Floats(vsqrtq_f32(float32x4_t(a.v))); }
#endif
CBKNN_HD F minimum(F a, F b) { return a.v < b.v ? a.v : b.v; }
CBKNN_HD F maximum(F a, F b) { return a.v > b.v ? a.v : b.v; }
template <class Address>
CBKNN_HD Floats quads(Address address, int lane) {
  return load(address(lane)).v;
}
CBKNN_HD void store_rows(float* p, int, F a) { store(p, a); }
CBKNN_HD Floats add_quads(Floats v) { return v; }
#endif

CBKNN_HD bool any(M m) { return bits(m) != 0; }
CBKNN_HD F reciprocal(F a) { return 1.0f / a; }
#if CBKNN_LANES == 8
CBKNN_HD F rough_reciprocal(F a) { return Floats(_mm256_rcp_ps(a.v)); }
#else
CBKNN_HD F rough_reciprocal(F a) { return 1.0f / a; }
#endif
CBKNN_HD F inverse_root(F a) { return 1.0f / square_root(a); }
// For magnitudes that an int holds.
CBKNN_HD F round_down(F a) {
  const F whole = to_float(to_int(a));
  return whole - select(a < whole, 1.0f, 0.0f);
}
// Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, for scale_by_power.
CBKNN_HD void split_whole(F a, F& whole, F& rest) {
  a = minimum(maximum(a, -126.0f), 126.0f);
  whole = a + 12582912.0f;
  rest = a - (whole - 12582912.0f);
}
CBKNN_HD F scale_by_power(F a, F whole) { return a * Floats((Words(whole.v) + 127) << 23); }

CBKNN_HD F load(const float* p, M m) {
  if (!any(!m)) return load(p);
  Floats v;
  for (int lane = 0; lane < kLanes; ++lane) v[lane] = m.v[lane] ? p[lane] : 0.0f;
  return v;
}
CBKNN_HD void store(float* p, F a, M m) {
  if (!any(!m)) return store(p, a);
  for (int lane = 0; lane < kLanes; ++lane)
    if (m.v[lane]) p[lane] = a.v[lane];
}
CBKNN_HD F gather(const float* p, I index) {
  Floats v;
  for (int lane = 0; lane < kLanes; ++lane) v[lane] = p[index.v[lane]];
  return v;
}
CBKNN_HD I widen(const uint8_t* p) {
  Ints v;
  for (int lane = 0; lane < kLanes; ++lane) v[lane] = p[lane];
  return v;
}

}  // namespace cbknn::CBKNN_TARGET
