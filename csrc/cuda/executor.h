// Runs the shared operations on a CUDA stream; see common/kernels.h. Only `download` waits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cuda/runtime.h"
#include "cuda/sums.h"

// The emulator brings its own, for this is the one construct that is not C++.
#ifndef CBKNN_LAUNCH
#define CBKNN_LAUNCH(kernel, blocks, threads, stream) kernel<<<blocks, threads, 0, stream>>>
#endif

namespace cbknn::CBKNN_TARGET {

template <class Op>
__global__ void __launch_bounds__(kBlockThreads) kernel(const Op op) {
  op();
}

template <class Op>
struct ForEach {
  Op op;
  int size;

  CBKNN_DEVICE void operator()() const {
    const int index = blockIdx.x * kBlockThreads + threadIdx.x;
    if (index < size) op(index);
  }
};

// Small uploads travel as a kernel's argument, which is copied at the launch. So the host neither
// waits for the stream nor has to keep its data alive.
struct Upload {
  static constexpr int kWords = 960;  // arguments may take 4 kB
  uint32_t* to;
  int size;
  uint32_t words[kWords];

  CBKNN_DEVICE void operator()() const {
    for (int index = threadIdx.x; index < size; index += kBlockThreads) to[index] = words[index];
  }
};

class Executor {
 public:
  template <class T>
  using Buffer = CBKNN_TARGET::Buffer<T>;

  // It works on the device that is current now.
  Executor() {
    int processors;
    check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device_));
    max_sum_blocks_ = 2 * processors;
    partial_.reserve(size_t(max_sum_blocks_) * kBlockThreads);
    finished_.reserve(1);
    clear(finished_.data(), 1);
  }

  int device() const { return device_; }
  cudaStream_t stream() const { return stream_; }
  void set_stream(uintptr_t stream) {
    const DeviceGuard guard(device_);
    check(cudaStreamSynchronize(stream_));
    stream_ = reinterpret_cast<cudaStream_t>(stream);
  }

  template <class T>
  void upload(T* to, const T* from, size_t count) {
    static_assert(alignof(T) % sizeof(uint32_t) == 0);
    const size_t words = count * (sizeof(T) / sizeof(uint32_t));
    for (size_t done = 0; done < words; done += Upload::kWords) {
      Upload part{reinterpret_cast<uint32_t*>(to) + done,
                  int(std::min(words - done, size_t(Upload::kWords))),
                  {}};
      std::memcpy(part.words, reinterpret_cast<const uint32_t*>(from) + done,
                  part.size * sizeof(uint32_t));
      launch(1, part);
    }
  }

  template <class T>
  void download(T* to, const T* from, size_t count) {
    const DeviceGuard guard(device_);
    check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDeviceToHost, stream_));
    check(cudaStreamSynchronize(stream_));
  }

  template <class T>
  void clear(T* data, size_t count) {
    const DeviceGuard guard(device_);
    if (count) check(cudaMemsetAsync(data, 0, count * sizeof(T), stream_));
  }

  // op() in every thread.
  template <class Op>
  void launch(int blocks, const Op& op, int threads = kBlockThreads) {
    if (blocks == 0) return;
    const DeviceGuard guard(device_);
    CBKNN_LAUNCH(kernel<Op>, blocks, threads, stream_)(op);
    check(cudaGetLastError());
  }

  template <class Op>
  void once(const Op& op) {
    launch(1, op, 1);
  }

  template <class Op>
  void for_each(int size, const Op& op) {
    launch(blocks_for(size), ForEach<Op>{op, size});
  }

  template <class Op>
  void sum(int size, const Op& op, double* out) {
    launch(sum_blocks(size), Sum<Op>{reduction(), op, size, out});
  }

  // Few elements take one launch, which ends on convergence. Many take one for each iteration.
  template <class Op, class Step>
  void iterate(const Terms<Op>& terms, const Step& step, int times) {
    int total = 0, largest = 0;
    for (int k = 0; k < terms.count; ++k)
      total += terms.at[k].size, largest = std::max(largest, terms.at[k].size);
    if (times > 1 && total <= kMostForOneBlock)
      return launch(1, Iterate<Op, Step>{reduction(), terms, step, times});
    for (; times > 0; --times)
      launch(sum_blocks(largest), Iterate<Op, Step>{reduction(), terms, step, 1});
  }

 private:
  static constexpr int kMostForOneBlock = 20 * kBlockThreads;  // an image of 80 x 60

  Reduction reduction() const { return {partial_.data(), finished_.data()}; }
  int sum_blocks(int size) const { return std::clamp(blocks_for(size), 1, max_sum_blocks_); }
  static int blocks_for(int size) { return (size + kBlockThreads - 1) / kBlockThreads; }

  const int device_ = current_device();
  cudaStream_t stream_ = nullptr;
  int max_sum_blocks_;
  Buffer<float> partial_;
  Buffer<unsigned> finished_;
};

}  // namespace cbknn::CBKNN_TARGET
