// Runs the shared operations on vectors and threads; see common/kernels.h.
#pragma once

#include <algorithm>
#include <memory>

#include "common/alignment_types.h"
#include "common/lanes.h"
#include "cpu/thread_pool.h"

namespace cbknn::CBKNN_TARGET {

class Executor {
 public:
  // Grows and never shrinks. Growing discards the contents, and nothing is initialised.
  template <class T>
  class Buffer {
   public:
    void reserve(size_t size) {
      if (size <= capacity_) return;
      data_.reset(), capacity_ = 0;
      data_.reset(new T[size + size / 4]);
      capacity_ = size + size / 4;
    }
    T* data() const { return data_.get(); }
    T& operator[](size_t index) const { return data_[index]; }

   private:
    std::unique_ptr<T[]> data_;
    size_t capacity_ = 0;
  };

  explicit Executor(int threads) : pool_(threads) {}
  void set_stream(uintptr_t) {}
  int threads() const { return pool_.threads(); }

  template <class Function>
  void run(int tasks, const Function& function) {
    pool_.run(tasks, std::cref(function));
  }

  template <class T>
  void upload(T* to, const T* from, size_t count) {
    std::copy_n(from, count, to);
  }
  template <class T>
  void download(T* to, const T* from, size_t count) {
    std::copy_n(from, count, to);
  }
  template <class Op>
  void once(const Op& op) {
    op();
  }

  template <class Op>
  void for_each(int size, const Op& shared) {
    run(chunks(size), [&](int chunk, int) {
      const Op op = shared;
      const int end = std::min(size, (chunk + 1) * kChunk);
      for (int first = chunk * kChunk; first < end; first += kLanes) op(first);
    });
  }

  // The chunks and the order of their sums are fixed, so the thread count cannot change the result.
  template <class Op>
  void sum(int size, const Op& shared, double* out) {
    partial_.reserve(size_t(chunks(size)) * Op::kSums);
    run(chunks(size), [&](int chunk, int) {
      const Op op = shared;
      F sums[Op::kSums];
      std::fill_n(sums, Op::kSums, F(0.0f));
      const int end = std::min(size, (chunk + 1) * kChunk);
      for (int first = chunk * kChunk; first < end; first += kLanes) op(first, sums);
      for (int k = 0; k < Op::kSums; ++k) partial_[size_t(chunk) * Op::kSums + k] = total(sums[k]);
    });
    std::fill_n(out, Op::kSums, 0.0);
    for (size_t chunk = 0; chunk < size_t(chunks(size)); ++chunk)
      for (int k = 0; k < Op::kSums; ++k) out[k] += partial_[chunk * Op::kSums + k];
  }

  template <class Op, class Step>
  void iterate(const Terms<Op>& terms, const Step& step, int times) {
    for (; times > 0 && !step.finished(); --times) {
      for (int k = 0; k < terms.count; ++k) sum(terms.at[k].size, terms.at[k].op, terms.at[k].out);
      step();
    }
  }

 private:
  static constexpr int kChunk = 8192;
  static int chunks(int size) { return (size + kChunk - 1) / kChunk; }

  ThreadPool pool_;
  Buffer<float> partial_;
};

template <class T>
using Buffer = Executor::Buffer<T>;

}  // namespace cbknn::CBKNN_TARGET
