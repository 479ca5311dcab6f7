// The part of the CUDA runtime that the back end uses. Work is done at once, whatever the stream.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "device_functions.h"

#define CUDART_VERSION 12060

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorInvalidDeviceFunction,
  cudaErrorNoKernelImageForDevice,
  cudaErrorUnsupportedPtxVersion,
  cudaErrorLaunchFailure
};
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor
};
enum cudaMemcpyKind { cudaMemcpyDeviceToHost, cudaMemcpyDefault };
using cudaStream_t = struct Stream*;
struct cudaFuncAttributes {};

namespace emulator {

// Tests change this to provoke the faults of a real machine.
struct Machine {
  int driver_version = CUDART_VERSION;
  int cards = 2;
  bool has_code = true;
  int allocations_left = -1;  // negative for no end
  // Exact while one thread works. CUB's own launches are not counted.
  int allocations = 0, frees = 0, launches = 0, waits = 0, calls_on_first_card = 0;
};
inline Machine machine;

// As in CUDA, an error stays with its thread until cudaGetLastError collects it.
inline thread_local cudaError_t last_error = cudaSuccess;
inline thread_local std::string explanation;
inline thread_local int device = 0;

inline cudaError_t fail(cudaError_t error, std::string why) {
  explanation = std::move(why);
  return last_error = error;
}

inline void count_call() { machine.calls_on_first_card += device == 0; }

template <class Argument>
auto launcher(void (*kernel)(Argument), int blocks, int threads) {
  static_assert(sizeof(Argument) <= 4096, "a kernel's arguments may take 4 kB");
  count_call(), ++machine.launches;
  return [=](const Argument& argument) {
    const std::string problem = run_grid(blocks, threads, [&] { kernel(argument); });
    if (!problem.empty()) fail(cudaErrorLaunchFailure, problem);
  };
}

}  // namespace emulator

#define CBKNN_LAUNCH(kernel, blocks, threads, stream) emulator::launcher(kernel, blocks, threads)

inline cudaError_t cudaGetLastError() { return std::exchange(emulator::last_error, cudaSuccess); }
inline const char* cudaGetErrorString(cudaError_t) { return emulator::explanation.c_str(); }

inline cudaError_t cudaDriverGetVersion(int* version) {
  return *version = emulator::machine.driver_version, cudaSuccess;
}
inline cudaError_t cudaGetDeviceCount(int* cards) {
  if (emulator::machine.driver_version / 1000 < CUDART_VERSION / 1000)
    return emulator::fail(cudaErrorInsufficientDriver, "insufficient driver");
  *cards = emulator::machine.cards;
  return *cards ? cudaSuccess : emulator::fail(cudaErrorNoDevice, "no device is detected");
}
inline cudaError_t cudaGetDevice(int* device) { return *device = emulator::device, cudaSuccess; }
inline cudaError_t cudaSetDevice(int device) { return emulator::device = device, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  constexpr int kValues[] = {2, 8, 7};
  return *value = kValues[attribute], cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel*) {
  if (emulator::machine.has_code) return cudaSuccess;
  return emulator::fail(cudaErrorNoKernelImageForDevice, "no kernel image");
}

// Fresh memory reads as NaN or -1, so that a kernel which trusts it shows.
inline cudaError_t cudaMalloc(void** memory, size_t bytes) {
  emulator::count_call();
  int& left = emulator::machine.allocations_left;
  if (left == 0 || !(*memory = std::malloc(bytes)))
    return emulator::fail(cudaErrorMemoryAllocation, "out of memory");
  if (left > 0) --left;
  ++emulator::machine.allocations;
  return std::memset(*memory, 0xff, bytes), cudaSuccess;
}
inline cudaError_t cudaFree(void* memory) {
  ++emulator::machine.frees;
  return std::free(memory), cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t) {
  emulator::count_call();
  return std::memset(memory, value, bytes), cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                                   cudaStream_t) {
  emulator::count_call();
  return std::memcpy(to, from, bytes), cudaSuccess;
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t) {
  emulator::count_call();
  return ++emulator::machine.waits, cudaSuccess;
}
