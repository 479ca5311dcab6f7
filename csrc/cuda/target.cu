// The CUDA back end. test/emulator compiles this same file for the host.
#include "common/update.h"
#include "cuda/binning.h"
#include "cuda/compositing.h"

namespace cbknn::CBKNN_TARGET {

struct UpdateOp {
  static constexpr int kSums = kPoseGradients;
  const Block* blocks;
  int block_count;
  Camera camera;
  const float* splat_gradients;
  bool steps;
  Adam adam;

  CBKNN_DEVICE void operator()(int index, float* pose_gradient) const {
    float sums[kSplatGradients];
    bool reached = false;
    for (int k = 0; k < kSplatGradients; ++k) {
      sums[k] = splat_gradients[size_t(index) * kSplatGradients + k];
      reached |= sums[k] != 0;
    }
    if (!reached) return;
    const Adam rates = adam;  // a pointer to a member would put the whole argument on the stack
    update_gaussians(find_block(blocks, block_count, index), index, camera, sums, true,
                     steps ? &rates : nullptr, pose_gradient);
  }
};

class CudaRasterizer final : public Rasterizer {
 public:
  explicit CudaRasterizer(std::shared_ptr<Executor> executor) : executor_(std::move(executor)) {
    const DeviceGuard guard(executor_->device());
    scratch_ = std::make_unique<Scratch>();
  }

  void forward(const std::vector<Block>& blocks, const Camera& camera, const Smoothing& smoothing,
               const Cutoffs* draft, bool for_backward, float* render) override {
    ready_ = false, camera_ = camera, smoothing_ = smoothing, draft_ = draft;
    scratch_->binning.build(*executor_, blocks, camera, cutoffs_of(draft), smoothing.k0 > 0,
                            guessing_);
    draft_ ? draw<RoughSplat>(for_backward, render) : draw<Splat>(for_backward, render);
    ready_ = for_backward;
  }

  void backward(const float* render, const float* render_gradient, const Adam* adam,
                double* pose_gradient) override {
    if (!ready_) throw std::logic_error("backward needs a forward pass that was kept for it");
    const Binning& binning = scratch_->binning;
    const size_t sums = size_t(binning.gaussians()) * kSplatGradients;
    scratch_->splat_gradients.reserve(sums), scratch_->pose_gradient.reserve(kPoseGradients);
    executor_->clear(scratch_->splat_gradients.data(), sums);
    draft_ ? differentiate<RoughSplat>(render, render_gradient)
           : differentiate<Splat>(render, render_gradient);
    const UpdateOp update{binning.blocks(), binning.block_count(),
                          camera_,          scratch_->splat_gradients.data(),
                          adam != nullptr,  adam ? *adam : Adam{}};
    executor_->sum(binning.gaussians(), update, scratch_->pose_gradient.data());
    if (pose_gradient)
      executor_->download(pose_gradient, scratch_->pose_gradient.data(), kPoseGradients);
  }

  void set_guessing(bool on) override { guessing_ = on; }
  bool guessed_enough() override { return scratch_->binning.guessed_enough(*executor_); }

 private:
  // Apart, so that it is made while the executor's device is current.
  struct Scratch {
    Binning binning;
    Buffer<SmoothedPixel> pixels;
    Buffer<float> splat_gradients;
    Buffer<double> pose_gradient;
  };

  int tiles() const { return Grid(camera_, kTile).size(); }

  template <class S>
  void draw(bool for_backward, float* render) {
    const TileLists lists = scratch_->binning.lists();
    if (!smoothing_.k0) return executor_->launch(tiles(), PlainForward<S>{lists, camera_, render});
    if (for_backward) scratch_->pixels.reserve(size_t(tiles()) * kBlockThreads);
    SmoothedPixel* saved = for_backward ? scratch_->pixels.data() : nullptr;
    executor_->launch(tiles(), SmoothedForward<S>{lists, camera_, smoothing_, render, saved});
  }

  template <class S>
  void differentiate(const float* render, const float* render_gradient) {
    smoothing_.k0 ? composite_backward<S, true>(render, render_gradient)
                  : composite_backward<S, false>(render, render_gradient);
  }

  template <class S, bool kSmoothed>
  void composite_backward(const float* render, const float* render_gradient) {
    executor_->launch(tiles(),
                      Backward<S, kSmoothed>{scratch_->binning.lists(), camera_, smoothing_, render,
                                             render_gradient, scratch_->pixels.data(),
                                             scratch_->splat_gradients.data()});
  }

  std::shared_ptr<Executor> executor_;
  std::unique_ptr<Scratch> scratch_;
  Camera camera_{};
  Smoothing smoothing_{};
  bool ready_ = false, draft_ = false, guessing_ = false;
};

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string driver_problem(int device) {
  int driver = 0, cards = 0;
  check(cudaDriverGetVersion(&driver));
  if (driver == 0) return "no NVIDIA driver is installed";
  const cudaError_t status = cudaGetDeviceCount(&cards);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver)
    return "the NVIDIA driver supports CUDA " + version_text(driver) + ", but this build needs " +
           version_text(CUDART_VERSION) + "; update the driver, or rebuild with an older nvcc";
  check(status);
  return device >= 0 && device < cards ? "" : "there is no CUDA card " + std::to_string(device);
}

// Asking about a kernel makes the driver load it, or compile it from PTX.
std::string code_problem(int device) {
  const DeviceGuard guard(device);
  cudaFuncAttributes attributes;
  const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel<PlainForward<Splat>>);
  if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction &&
      status != cudaErrorUnsupportedPtxVersion) {
    check(status);
    return "";
  }
  cudaGetLastError();
  int major, minor;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
  return "this build has no code for the card (sm_" + std::to_string(10 * major + minor) +
         "); rebuild on this machine";
}

}  // namespace cbknn::CBKNN_TARGET

namespace cbknn {

std::string cuda_problem(int device) {
  try {
    const std::string problem = CBKNN_TARGET::driver_problem(device);
    return problem.empty() ? CBKNN_TARGET::code_problem(device) : problem;
  } catch (const std::exception& error) {
    return error.what();
  }
}

std::shared_ptr<Backend> make_cuda_backend(int device) {
  using namespace CBKNN_TARGET;
  const DeviceGuard guard(device);
  return std::make_shared<Kernels<Executor, CudaRasterizer>>(std::make_shared<Executor>());
}

void cuda_copy(void* to, const void* from, size_t bytes, int device, uintptr_t stream) {
  using namespace CBKNN_TARGET;
  const DeviceGuard guard(device);
  check(
      cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, reinterpret_cast<cudaStream_t>(stream)));
}

}  // namespace cbknn
