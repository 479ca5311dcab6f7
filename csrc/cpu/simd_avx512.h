// The part of simd.h that is particular to AVX-512, whose truth values are mask registers.
#pragma once

namespace cbknn::CBKNN_TARGET {

struct M {
  __mmask16 v;
};

CBKNN_HD M operator<(F a, F b) { return {_mm512_cmp_ps_mask(a.v, b.v, _CMP_LT_OQ)}; }
CBKNN_HD M operator<=(F a, F b) { return {_mm512_cmp_ps_mask(a.v, b.v, _CMP_LE_OQ)}; }
CBKNN_HD M operator==(F a, F b) { return {_mm512_cmp_ps_mask(a.v, b.v, _CMP_EQ_OQ)}; }
CBKNN_HD M operator<(I a, I b) { return {_mm512_cmplt_epi32_mask(__m512i(a.v), __m512i(b.v))}; }
CBKNN_HD M operator&(M a, M b) { return {_kand_mask16(a.v, b.v)}; }
CBKNN_HD M operator|(M a, M b) { return {_kor_mask16(a.v, b.v)}; }
CBKNN_HD M operator!(M a) { return {_knot_mask16(a.v)}; }
CBKNN_HD bool any(M m) { return m.v != 0; }
CBKNN_HD unsigned bits(M m) { return m.v; }
CBKNN_HD M from_bits(unsigned b) { return {__mmask16(b)}; }
CBKNN_HD F select(M m, F a, F b) { return Floats(_mm512_mask_blend_ps(m.v, b.v, a.v)); }

CBKNN_HD F minimum(F a, F b) { return Floats(_mm512_min_ps(a.v, b.v)); }
CBKNN_HD F maximum(F a, F b) { return Floats(_mm512_max_ps(a.v, b.v)); }
CBKNN_HD F square_root(F a) { return Floats(_mm512_sqrt_ps(a.v)); }
CBKNN_HD F round_down(F a) { return Floats(_mm512_roundscale_ps(a.v, _MM_FROUND_FLOOR)); }
CBKNN_HD F rough_reciprocal(F a) { return Floats(_mm512_rcp14_ps(a.v)); }
CBKNN_HD F reciprocal(F a) {
  const F r = rough_reciprocal(a);
  return r * (2.0f - a * r);
}
CBKNN_HD F inverse_root(F a) {
  const F r = Floats(_mm512_rsqrt14_ps(a.v));
  return r * (1.5f - 0.5f * a * r * r);
}
CBKNN_HD void split_whole(F a, F& whole, F& rest) {
  rest = Floats(_mm512_reduce_ps(a.v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
  whole = a - rest;
}
CBKNN_HD F scale_by_power(F a, F whole) { return Floats(_mm512_scalef_ps(a.v, whole.v)); }

CBKNN_HD F load(const float* p, M m) { return Floats(_mm512_maskz_loadu_ps(m.v, p)); }
CBKNN_HD void store(float* p, F a, M m) { _mm512_mask_storeu_ps(p, m.v, a.v); }
CBKNN_HD F gather(const float* p, I index) {
  return Floats(_mm512_i32gather_ps(__m512i(index.v), p, 4));
}
CBKNN_HD I widen(const uint8_t* p) {
  return Ints(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p))));
}
template <class Address>
CBKNN_HD Floats quads(Address address, int lane) {
  __m512 v = _mm512_broadcast_f32x4(_mm_loadu_ps(address(lane)));
  v = _mm512_insertf32x4(v, _mm_loadu_ps(address(lane + 4)), 1);
  v = _mm512_insertf32x4(v, _mm_loadu_ps(address(lane + 8)), 2);
  return _mm512_insertf32x4(v, _mm_loadu_ps(address(lane + 12)), 3);
}
CBKNN_HD void store_rows(float* p, int64_t stride, F a) {
  _mm_storeu_ps(p, _mm512_castps512_ps128(a.v));
  _mm_storeu_ps(p + stride, _mm512_extractf32x4_ps(a.v, 1));
  _mm_storeu_ps(p + 2 * stride, _mm512_extractf32x4_ps(a.v, 2));
  _mm_storeu_ps(p + 3 * stride, _mm512_extractf32x4_ps(a.v, 3));
}
CBKNN_HD __m128 add_quads(Floats v) {
  const __m256 half = _mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1);
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

}  // namespace cbknn::CBKNN_TARGET
