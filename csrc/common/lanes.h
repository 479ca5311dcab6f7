// The shared maths is written on lanes: F holds floats, I integers and M truth values. Here there
// is one lane, for a CUDA thread or scalar CPU code; cpu/simd.h has the same names for vectors.
// Every target compiles the shared headers into its own namespace, CBKNN_TARGET.
#pragma once

#ifdef CBKNN_LANES
#include "cpu/simd.h"
#else

#include <cmath>
#include <cstring>

#include "common/types.h"

namespace cbknn::CBKNN_TARGET {

constexpr int kLanes = 1;
using F = float;
using I = int;
using M = bool;

CBKNN_HD I lane_index() { return 0; }
CBKNN_HD bool any(M m) { return m; }
CBKNN_HD unsigned bits(M m) { return m; }
CBKNN_HD M from_bits(unsigned b) { return b != 0; }
CBKNN_HD F select(M m, F a, F b) { return m ? a : b; }
CBKNN_HD F minimum(F a, F b) { return a < b ? a : b; }  // b if either is NaN
CBKNN_HD F maximum(F a, F b) { return a > b ? a : b; }
CBKNN_HD F magnitude(F a) { return fabsf(a); }
CBKNN_HD F square_root(F a) { return sqrtf(a); }
CBKNN_HD F reciprocal(F a) { return 1.0f / a; }
CBKNN_HD F rough_reciprocal(F a) { return 1.0f / a; }
CBKNN_HD F inverse_root(F a) { return 1.0f / sqrtf(a); }
CBKNN_HD F round_down(F a) { return floorf(a); }
CBKNN_HD F power_of_two(F a) { return exp2f(a); }
CBKNN_HD F binary_log(F a) { return log2f(a); }
CBKNN_HD I to_int(F a) { return static_cast<int>(a); }
CBKNN_HD F to_float(I a) { return static_cast<float>(a); }
CBKNN_HD int run_start(I index) { return index; }  // -1 unless the lanes' indices are consecutive
CBKNN_HD I bits_of(F a) {
  I bits;
  memcpy(&bits, &a, sizeof a);
  return bits;
}
CBKNN_HD F with_bits(I bits) {
  F a;
  memcpy(&a, &bits, sizeof a);
  return a;
}
CBKNN_HD float total(F a) { return a; }

CBKNN_HD F load(const float* p) { return *p; }
CBKNN_HD F load(const float* p, M m) { return m ? *p : 0.0f; }
CBKNN_HD F load(const uint8_t* p) { return *p; }
CBKNN_HD F load(const uint8_t* p, M m) { return m ? *p : 0.0f; }
CBKNN_HD void store(float* p, F a) { *p = a; }
CBKNN_HD void store(float* p, F a, M m) {
  if (m) *p = a;
}
CBKNN_HD F gather(const float* p, I index) { return p[index]; }
CBKNN_HD void store(uint8_t* p, F a, M m) {
  if (m) *p = static_cast<uint8_t>(a);
}
template <class Number>
CBKNN_HD void gather_two(const Number* p, I index, F* out) {
  out[0] = p[index], out[1] = p[index + 1];
}
CBKNN_HD void gather_four(const float* p, I index, F* out) {
  for (int k = 0; k < 4; ++k) out[k] = p[index + k];
}
CBKNN_HD void load_fours(const float* p, F* out) { gather_four(p, 0, out); }
template <class Address>
CBKNN_HD void gather_four(Address address, F* out) {
  gather_four(address(0), 0, out);
}
CBKNN_HD void store_fours(float* p, int, const F* values) {
  for (int k = 0; k < 4; ++k) p[k] = values[k];
}
CBKNN_HD F load_rows(const float* p, int) { return *p; }
CBKNN_HD void store_rows(float* p, int, F a) { *p = a; }
CBKNN_HD void add_four_totals(float* row, F a, F b, F c, F d) {
  row[0] += a, row[1] += b, row[2] += c, row[3] += d;
}
CBKNN_HD void store_pairs(float* p, F a, F b, M m) {
  if (m) p[0] = a, p[1] = b;
}
CBKNN_HD void load_pairs(const float* p, F& a, F& b) { a = p[0], b = p[1]; }
CBKNN_HD void load_pairs(const float* p, M m, F& a, F& b) {
  a = m ? p[0] : 0.0f, b = m ? p[1] : 0.0f;
}

}  // namespace cbknn::CBKNN_TARGET
#endif
