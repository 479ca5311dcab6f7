// Stands for the CUDA back end in a build made without nvcc.
#include <stdexcept>

#include "common/backend.h"

namespace cbknn {

std::string cuda_problem(int) {
  return "this build has no CUDA code; rebuild with nvcc on the PATH";
}

std::shared_ptr<Backend> make_cuda_backend(int device) {
  throw std::runtime_error(cuda_problem(device));
}

void cuda_copy(void*, const void*, size_t, int device, uintptr_t) {
  throw std::runtime_error(cuda_problem(device));
}

}  // namespace cbknn
