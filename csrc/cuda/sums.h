// Sums over a launch. Each block leaves its own in `partial`, and the last to finish adds them up
// in a fixed order.
#pragma once

#include "common/alignment_types.h"
#include "cuda/warp.h"

namespace cbknn::CBKNN_TARGET {

struct Reduction {
  volatile float* partial;  // kBlockThreads for each block; volatile reads pass by this one's cache
  unsigned* finished;       // zero between launches

  // A launch with several sums gives each its own `slot`, and has a barrier between them.
  template <class Op>
  CBKNN_DEVICE void add_own(const Op& op, int size, int slot) const {
    constexpr int kSums = Op::kSums;
    __shared__ float by_warp[kBlockWarps][kSums];
    float sums[kSums] = {};
    for (int index = blockIdx.x * kBlockThreads + threadIdx.x; index < size;
         index += gridDim.x * kBlockThreads)
      op(index, sums);
    warp_totals(sums, [&](int k, float total) { by_warp[warp_in_block()][k] = total; });
    __syncthreads();
    if (threadIdx.x >= kSums) return;
    float total = 0;
    for (int warp = 0; warp < kBlockWarps; ++warp) total += by_warp[warp][threadIdx.x];
    partial[(slot * gridDim.x + blockIdx.x) * kSums + threadIdx.x] = total;
    __threadfence();
  }

  CBKNN_DEVICE bool finishes_last() const {
    __shared__ bool last;
    __syncthreads();
    if (threadIdx.x == 0) {
      last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
      __threadfence();
    }
    __syncthreads();
    return last;
  }

  template <int kSums>
  CBKNN_DEVICE void add_blocks(int slot, double* out) const {
    constexpr int kShares = kBlockThreads / kSums;
    static_assert(kShares >= 1, "the last block needs a thread for each sum");
    __shared__ double shares[kShares * kSums];
    const int thread = threadIdx.x, end = gridDim.x * kSums;
    double total = 0;
    if (thread < kShares * kSums) {
      for (int at = thread; at < end; at += kShares * kSums) total += partial[slot * end + at];
      shares[thread] = total;
    }
    __syncthreads();
    if (thread >= kSums) return;
    for (int at = thread + kSums; at < kShares * kSums && at < end; at += kSums)
      total += shares[at];
    out[thread] = total;
  }
};

template <class Op>
struct Sum {
  Reduction reduction;
  Op op;
  int size;
  double* out;

  CBKNN_DEVICE void operator()() const {
    reduction.add_own(op, size, 0);
    if (reduction.finishes_last()) reduction.add_blocks<Op::kSums>(0, out);
  }
};

// The last block also takes the step. Blocks cannot wait for one another, so only a launch of a
// single block may iterate more than once.
template <class Op, class Step>
struct Iterate {
  static_assert(kMaxReferences * Op::kSums <= kBlockThreads, "each term needs room for its sums");
  Reduction reduction;
  Terms<Op> terms;
  Step step;
  int times;

  CBKNN_DEVICE void operator()() const {
    for (int time = 0; time < times && !step.finished(); ++time) {
      for (int k = 0; k < terms.count; ++k) {
        reduction.add_own(Op(terms.at[k].op), terms.at[k].size, k);
        __syncthreads();
      }
      if (!reduction.finishes_last()) return;
      for (int k = 0; k < terms.count; ++k) {
        reduction.add_blocks<Op::kSums>(k, terms.at[k].out);
        __syncthreads();
      }
      if (threadIdx.x == 0) step();
      __syncthreads();
    }
  }
};

}  // namespace cbknn::CBKNN_TARGET
