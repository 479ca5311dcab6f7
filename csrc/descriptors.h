// Matching of ORB descriptors, and the votes of their words, on the host. OpenCV calls a function
// for each pair of descriptors, and takes over twice as long.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <vector>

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

using Integers = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;
using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Owners = py::array_t<int32_t, py::array::c_style>;

// Calls visit(word, owner) for the `owners` from each word's start to its end.
template <class Visit>
void for_each_posting(const Owners& owners, const Integers& starts, const Integers& ends,
                      py::ssize_t keyframes, Visit visit) {
  for (py::ssize_t word = 0; word < starts.size(); ++word) {
    const int64_t start = starts.at(word), end = ends.at(word);
    if (start < 0 || end > owners.size()) throw std::out_of_range("no such postings");
    for (const int32_t* owner = owners.data() + start; owner < owners.data() + end; ++owner) {
      if (*owner < 0 || *owner >= keyframes) throw std::out_of_range("no such keyframe");
      visit(word, *owner);
    }
  }
}

// For each word, the sum of its owners' `weights`.
inline Doubles sum_by_word(const Owners& owners, const Integers& starts, const Integers& ends,
                           const Doubles& weights) {
  std::vector<double> sums(starts.size());
  for_each_posting(owners, starts, ends, weights.size(),
                   [&, of = weights.data()](auto word, int owner) { sums[word] += of[owner]; });
  return Doubles(sums.size(), sums.data());
}

// For each of so many keyframes, the sum of its words' `weights`.
inline Doubles sum_by_owner(const Owners& owners, const Integers& starts, const Integers& ends,
                            const Doubles& weights, py::ssize_t keyframes) {
  if (weights.size() != starts.size()) throw std::invalid_argument("each word needs a weight");
  std::vector<double> sums(keyframes);
  for_each_posting(owners, starts, ends, keyframes,
                   [&, of = weights.data()](auto word, int owner) { sums[owner] += of[word]; });
  return Doubles(sums.size(), sums.data());
}

inline void bind(py::module_& module) {
  module.def("two_nearest", &two_nearest);
  module.def("sum_by_word", &sum_by_word);
  module.def("sum_by_owner", &sum_by_owner);
}

}  // namespace cbknn::descriptors
