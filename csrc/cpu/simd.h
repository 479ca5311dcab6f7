// The lanes of common/lanes.h as vectors: 16 with AVX-512, 8 with AVX2, 4 with SSE2 or NEON.
#pragma once

#include <cmath>
#include <cstring>

#include "common/types.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifdef __clang__
#define CBKNN_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define CBKNN_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Ints{__VA_ARGS__})
#endif

namespace cbknn::CBKNN_TARGET {

constexpr int kLanes = CBKNN_LANES;
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int __attribute__((vector_size(4 * kLanes)));
using Words = unsigned __attribute__((vector_size(4 * kLanes)));

struct F {
  Floats v;
  F() = default;
  CBKNN_HD F(Floats vector) : v(vector) {}
  CBKNN_HD F(float value) : v(value - Floats{}) {}
};

struct I {
  Ints v;
  I() = default;
  CBKNN_HD I(Ints vector) : v(vector) {}
  CBKNN_HD I(int value) : v(value - Ints{}) {}
};

CBKNN_HD F operator+(F a, F b) { return a.v + b.v; }
CBKNN_HD F operator-(F a, F b) { return a.v - b.v; }
CBKNN_HD F operator*(F a, F b) { return a.v * b.v; }
CBKNN_HD F operator/(F a, F b) { return a.v / b.v; }
CBKNN_HD F operator-(F a) { return -a.v; }
CBKNN_HD F& operator+=(F& a, F b) { return a = a + b; }
CBKNN_HD F& operator-=(F& a, F b) { return a = a - b; }
CBKNN_HD F& operator*=(F& a, F b) { return a = a * b; }
CBKNN_HD I operator+(I a, I b) { return a.v + b.v; }
CBKNN_HD I operator-(I a, I b) { return a.v - b.v; }
CBKNN_HD I operator*(I a, I b) { return a.v * b.v; }
CBKNN_HD I operator&(I a, I b) { return a.v & b.v; }
CBKNN_HD I operator|(I a, I b) { return a.v | b.v; }
CBKNN_HD I operator~(I a) { return ~a.v; }
CBKNN_HD I operator<<(I a, I b) { return Ints(Words(a.v) << Words(b.v)); }
CBKNN_HD I operator>>(I a, I b) { return a.v >> b.v; }
CBKNN_HD I to_int(F a) { return __builtin_convertvector(a.v, Ints); }
CBKNN_HD F to_float(I a) { return __builtin_convertvector(a.v, Floats); }
CBKNN_HD I bits_of(F a) { return Ints(a.v); }
CBKNN_HD F with_bits(I bits) { return Floats(bits.v); }
CBKNN_HD F magnitude(F a) { return Floats(Ints(a.v) & 0x7fffffff); }

CBKNN_HD I lane_index() {
  Ints index;
  for (int lane = 0; lane < kLanes; ++lane) index[lane] = lane;
  return index;
}
CBKNN_HD F load(const float* p) {
  Floats v;
  std::memcpy(&v, p, sizeof v);
  return v;
}
CBKNN_HD void store(float* p, F a) { std::memcpy(p, &a.v, sizeof a.v); }

}  // namespace cbknn::CBKNN_TARGET

#if CBKNN_LANES == 16
#include "cpu/simd_avx512.h"
#else
#include "cpu/simd_narrow.h"
#endif

namespace cbknn::CBKNN_TARGET {

CBKNN_HD M operator>(F a, F b) { return b < a; }
CBKNN_HD M operator>=(F a, F b) { return b <= a; }

// Relative error 3e-6 for arguments from -126 to 126, to which they are clamped.
CBKNN_HD F power_of_two(F a) {
  F whole, r;
  split_whole(a, whole, r);
  const F p = ((9.582853e-3f * r + 5.590643e-2f) * r + 2.402410e-1f) * r + 6.931242e-1f;
  return scale_by_power(p * r + 1.0f, whole);
}

// Absolute error 2e-5, for positive normal numbers.
CBKNN_HD F binary_log(F a) {
  const Ints raw = Ints(a.v);
  const F mantissa = Floats((raw & 0x007fffff) | 0x3f800000);
  const F s = (mantissa - 1.0f) / (mantissa + 1.0f), q = s * s;
  const F series = 1.0f + q * (1 / 3.0f + q * (1 / 5.0f + q * (1 / 7.0f)));
  return to_float((raw >> 23) - 127) + 2.8853901f * s * series;
}

CBKNN_HD float total(F a) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += a.v[lane];
  return sum;
}

CBKNN_HD int run_start(I index) {
  const I expected = lane_index() + index.v[0];
  return any((index < expected) | (expected < index)) ? -1 : index.v[0];
}

CBKNN_HD F load(const uint8_t* p) { return to_float(widen(p)); }
CBKNN_HD F load(const uint8_t* p, M m) {
  if (bits(m) == (1u << kLanes) - 1) return load(p);
  uint8_t bytes[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) bytes[lane] = bits(m) >> lane & 1 ? p[lane] : 0;
  return to_float(widen(bytes));
}

// These shuffles repeat in each group of four lanes, which is one instruction on every target.
#define CBKNN_QUAD(o, a, b, c, d) o + (a), o + (b), o + (c), o + (d)
#if CBKNN_LANES == 4
#define CBKNN_QUADS(...) CBKNN_QUAD(0, __VA_ARGS__)
#define CBKNN_EVERY(step, ...) step(0, __VA_ARGS__)
#elif CBKNN_LANES == 8
#define CBKNN_QUADS(...) CBKNN_QUAD(0, __VA_ARGS__), CBKNN_QUAD(4, __VA_ARGS__)
#define CBKNN_EVERY(step, ...) step(0, __VA_ARGS__), step(1, __VA_ARGS__)
#else
#define CBKNN_QUADS(...)                                                              \
  CBKNN_QUAD(0, __VA_ARGS__), CBKNN_QUAD(4, __VA_ARGS__), CBKNN_QUAD(8, __VA_ARGS__), \
      CBKNN_QUAD(12, __VA_ARGS__)
#define CBKNN_EVERY(step, ...) \
  step(0, __VA_ARGS__), step(1, __VA_ARGS__), step(2, __VA_ARGS__), step(3, __VA_ARGS__)
#endif
CBKNN_HD Floats evens(Floats a, Floats b) {
  return CBKNN_SHUFFLE(a, b, CBKNN_QUADS(0, 2, kLanes, kLanes + 2));
}
CBKNN_HD Floats odds(Floats a, Floats b) {
  return CBKNN_SHUFFLE(a, b, CBKNN_QUADS(1, 3, kLanes + 1, kLanes + 3));
}

struct Indices {
  alignas(64) int at[kLanes];

  CBKNN_HD explicit Indices(I index) {
    std::memcpy(at, &index.v, sizeof at);
    asm("" : "+m"(at));  // reading the indices from memory is cheaper than extracting them
  }
};

// Within each group of four lanes.
CBKNN_HD void transpose(Floats a, Floats b, Floats c, Floats d, F* out) {
  const Floats even_ab = evens(a, b), even_cd = evens(c, d);
  const Floats odd_ab = odds(a, b), odd_cd = odds(c, d);
  out[0] = evens(even_ab, even_cd), out[2] = odds(even_ab, even_cd);
  out[1] = evens(odd_ab, odd_cd), out[3] = odds(odd_ab, odd_cd);
}

// Four consecutive floats from each lane's address: loads and a transposition beat four gathers.
template <class Address>
CBKNN_HD void gather_four(Address address, F* out) {
  transpose(quads(address, 0), quads(address, 1), quads(address, 2), quads(address, 3), out);
}
CBKNN_HD void gather_four(const float* p, I index, F* out) {
  const Indices indices(index);
  gather_four([&](int lane) { return p + indices.at[lane]; }, out);
}
// The reverse, for lanes that are `stride` apart.
CBKNN_HD void store_fours(float* p, int stride, const F* values) {
  F rows[4];
  transpose(values[0].v, values[1].v, values[2].v, values[3].v, rows);
  for (int k = 0; k < 4; ++k) store_rows(p + k * stride, 4 * stride, rows[k]);
}
// Rows of four floats that are `stride` apart.
CBKNN_HD F load_rows(const float* p, int stride) {
  return quads([&](int lane) { return p + lane / 4 * stride; }, 0);
}

// row[k] += total(values[k]) for k < 4.
CBKNN_HD void add_four_totals(float* row, F a, F b, F c, F d) {
  const Floats ab = evens(a.v, b.v) + odds(a.v, b.v), cd = evens(c.v, d.v) + odds(c.v, d.v);
  using Four = float __attribute__((vector_size(16)));
  Four sum;
  std::memcpy(&sum, row, sizeof sum);
  sum += add_quads(evens(ab, cd) + odds(ab, cd));
  std::memcpy(row, &sum, sizeof sum);
}

#define CBKNN_ZIP(g, o) o + 2 * g, kLanes + o + 2 * g, o + 2 * g + 1, kLanes + o + 2 * g + 1
#define CBKNN_UNZIP(g, o) CBKNN_QUAD(8 * g + o, 0, 2, 4, 6)
CBKNN_HD Floats zip_low(Floats a, Floats b) {
  return CBKNN_SHUFFLE(a, b, CBKNN_EVERY(CBKNN_ZIP, 0));
}
CBKNN_HD Floats zip_high(Floats a, Floats b) {
  return CBKNN_SHUFFLE(a, b, CBKNN_EVERY(CBKNN_ZIP, kLanes / 2));
}
CBKNN_HD void unzip(Floats low, Floats high, F& a, F& b) {
  a = CBKNN_SHUFFLE(low, high, CBKNN_EVERY(CBKNN_UNZIP, 0));
  b = CBKNN_SHUFFLE(low, high, CBKNN_EVERY(CBKNN_UNZIP, 1));
}
CBKNN_HD void store_pairs(float* p, F a, F b, M m) {
  if (!any(!m)) return store(p, zip_low(a.v, b.v)), store(p + kLanes, zip_high(a.v, b.v));
  const Floats keep = select(m, 1.0f, 0.0f).v;
  store(p, zip_low(a.v, b.v), F(zip_low(keep, keep)) > 0.0f);
  store(p + kLanes, zip_high(a.v, b.v), F(zip_high(keep, keep)) > 0.0f);
}
CBKNN_HD void load_pairs(const float* p, F& a, F& b) { unzip(load(p).v, load(p + kLanes).v, a, b); }
CBKNN_HD void load_pairs(const float* p, M m, F& a, F& b) {
  if (!any(!m)) return load_pairs(p, a, b);
  const Floats keep = select(m, 1.0f, 0.0f).v;
  unzip(load(p, F(zip_low(keep, keep)) > 0.0f).v,
        load(p + kLanes, F(zip_high(keep, keep)) > 0.0f).v, a, b);
}

CBKNN_HD void load_fours(const float* p, F* out) {
  F even[2], odd[2];
  load_pairs(p, even[0], odd[0]), load_pairs(p + 2 * kLanes, even[1], odd[1]);
  unzip(even[0].v, even[1].v, out[0], out[2]), unzip(odd[0].v, odd[1].v, out[1], out[3]);
}

CBKNN_HD void gather_two(const float* p, I index, F* out) {
  const Indices indices(index);
  float pairs[2 * kLanes];
  for (int lane = 0; lane < kLanes; ++lane) std::memcpy(pairs + 2 * lane, p + indices.at[lane], 8);
  load_pairs(pairs, out[0], out[1]);
}
CBKNN_HD void gather_two(const uint8_t* p, I index, F* out) {
  const Indices indices(index);
  uint8_t bytes[2 * kLanes];
  for (int lane = 0; lane < kLanes; ++lane) std::memcpy(bytes + 2 * lane, p + indices.at[lane], 2);
  unzip(to_float(widen(bytes)).v, to_float(widen(bytes + kLanes)).v, out[0], out[1]);
}
CBKNN_HD void store(uint8_t* p, F a, M m) {
  using Bytes = uint8_t __attribute__((vector_size(kLanes)));
  const Bytes bytes = __builtin_convertvector(to_int(a).v, Bytes);
  if (!any(!m)) return void(std::memcpy(p, &bytes, kLanes));
  for (int lane = 0; lane < kLanes; ++lane)
    if (bits(m) >> lane & 1) p[lane] = bytes[lane];
}

}  // namespace cbknn::CBKNN_TARGET
