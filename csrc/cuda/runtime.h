// The CUDA runtime in C++ terms: errors are exceptions, and memory has an owner.
#pragma once

#include <cuda_runtime.h>

#include <new>
#include <stdexcept>
#include <string>
#include <vector>

namespace cbknn::CBKNN_TARGET {

struct OutOfMemory : std::bad_alloc {
  const char* what() const noexcept override { return "the CUDA card is out of memory"; }
};

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // else the next launch would report it again
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory();
  throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

inline int current_device() {
  int device;
  check(cudaGetDevice(&device));
  return device;
}

// The current device belongs to the thread, which torch shares.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device), before_(current_device()) {
    if (device_ != before_) check(cudaSetDevice(device_));
  }
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (device_ != before_) cudaSetDevice(before_);
  }

 private:
  const int device_, before_;
};

// Memory on the device that was current when the Buffer was made. It grows and never shrinks.
// Growing discards the contents. The outgrown memory is kept, for cudaFree would stall every stream
// and not every driver offers cudaFreeAsync. Each size is over twice the last, so all the outgrown
// ones together are smaller than the present one.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    for (void* memory : owned_) cudaFree(memory);
  }

  // If this throws, the Buffer is as it was.
  void reserve(size_t size) {
    if (size <= capacity_) return;
    const DeviceGuard guard(device_);
    owned_.reserve(owned_.size() + 1);
    void* memory;
    check(cudaMalloc(&memory, 2 * size * sizeof(T)));
    owned_.push_back(memory), capacity_ = 2 * size;
  }
  T* data() const { return owned_.empty() ? nullptr : static_cast<T*>(owned_.back()); }

 private:
  const int device_ = current_device();
  std::vector<void*> owned_;
  size_t capacity_ = 0;
};

}  // namespace cbknn::CBKNN_TARGET
