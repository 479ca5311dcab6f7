// Matching of ORB descriptors for alignment/features.py, on the host. OpenCV calls a function for
// each pair, and takes over twice as long.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>

#ifdef __x86_64__
#define CBKNN_WITH_POPCOUNT __attribute__((target_clones("popcnt", "default")))
#else
#define CBKNN_WITH_POPCOUNT
#endif

namespace cbknn::descriptors {

namespace py = pybind11;
using Bytes = py::array_t<uint8_t, py::array::c_style | py::array::forcecast>;
constexpr int kWords = 4, kBytes = 8 * kWords;

// Writes the index of the nearest candidate, its Hamming distance, and that of the second nearest.
CBKNN_WITH_POPCOUNT static void find_two(const uint8_t* query, const uint8_t* candidates, int count,
                                         int* out) {
  uint64_t ours[kWords], theirs[kWords];
  std::memcpy(ours, query, kBytes);
  int nearest = 0, least = 8 * kBytes, second = least;
  for (int i = 0; i < count; ++i) {
    std::memcpy(theirs, candidates + size_t(i) * kBytes, kBytes);
    int distance = 0;
    for (int k = 0; k < kWords; ++k) distance += __builtin_popcountll(ours[k] ^ theirs[k]);
    if (distance >= second) continue;
    second = std::max(least, distance);
    if (distance < least) nearest = i, least = distance;
  }
  out[0] = nearest, out[1] = least, out[2] = second;
}

// (N, 3), a row for each query.
inline py::array_t<int> two_nearest(const Bytes& queries, const Bytes& candidates) {
  for (const Bytes* each : {&queries, &candidates})
    if (each->ndim() != 2 || each->shape(1) != kBytes)
      throw std::invalid_argument("expected descriptors of 32 bytes");
  py::array_t<int> result({queries.shape(0), py::ssize_t(3)});
  for (py::ssize_t i = 0; i < queries.shape(0); ++i)
    find_two(queries.data(i), candidates.data(), int(candidates.shape(0)), result.mutable_data(i));
  return result;
}

inline void bind(py::module_& module) { module.def("two_nearest", &two_nearest); }

}  // namespace cbknn::descriptors
