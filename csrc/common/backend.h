// What the CPU and CUDA back ends offer. Array pointers are in the back end's memory; structs,
// vectors and results are on the host. A back end and its rasterizers serve one thread at a time.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "common/alignment_types.h"
#include "common/types.h"

namespace cbknn {

// Keeps its scratch memory between calls, and what `backward` needs of the last `forward`.
class Rasterizer {
 public:
  virtual ~Rasterizer() = default;
  // With a `draft`'s cut-offs it draws as in common/rough_splat.h; with null, by the definition.
  virtual void forward(const std::vector<Block>& blocks, const Camera& camera,
                       const Smoothing& smoothing, const Cutoffs* draft, bool for_backward,
                       float* render) = 0;
  // Each visible Gaussian of a block with state takes an Adam step, or with `adam` null has its
  // gradient written there. `pose_gradient` (kPoseGradients) may be null.
  virtual void backward(const float* render, const float* render_gradient, const Adam* adam,
                        double* pose_gradient) = 0;
  // While this is on, a `forward` that would wait to learn how much work it has guesses instead.
  virtual void set_guessing(bool) {}
  // Waits if the last `forward` guessed. False if its render lacks Gaussians, and must be redone.
  virtual bool guessed_enough() { return true; }
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual void set_stream(uintptr_t stream) = 0;
  virtual std::unique_ptr<Rasterizer> make_rasterizer() = 0;

  // Writes dL/d(render). `sums` (kLossSums) may be null.
  virtual void loss(const float* render, const Image& target, int pixels, const Loss& loss,
                    float* render_gradient, double* sums) = 0;
  // The same, with the gain that one step on the loss `guess` gives.
  virtual void exposed_loss(const float* render, const Image& target, int pixels, const Loss& guess,
                            const Exposure& exposure, const Loss& loss, float* render_gradient) = 0;

  // Remove the Gaussians, or the pixels of an older depth image, that lie in space which `depth`
  // shows to be free. They return how many.
  virtual int carve_gaussians(const std::vector<Block>& blocks, const Camera& camera,
                              const float* depth, Margin margin) = 0;
  virtual int carve_depth(float* old_depth, const Camera& old_camera, const Pose& T_camera_old,
                          const Camera& camera, const float* depth, Margin margin) = 0;

  // `depth` is sanitised and binned by `factor` to width x height; `stride` is its row length.
  virtual void bin_depth(const float* depth, int stride, int factor, float near, float far,
                         float* binned, int width, int height) = 0;
  // The image is at least 2 x 2.
  virtual void deskew(const Image& image, const Camera& camera, const Shutter& shutter,
                      uint8_t* color, float* depth) = 0;
  virtual void deskew_pyramid(const Pyramid& source, const Shutter& shutter, const Pyramid& target,
                              int levels) = 0;
  virtual void pyramid_of_image(const Image& image, const Pyramid& pyramid, int levels) = 0;
  virtual void pyramid_of_render(const float* render, float min_silhouette, const Pyramid& pyramid,
                                 int levels) = 0;
  virtual void add_surface(const Pyramid& pyramid, int first_level, int levels) = 0;
  virtual void align(const Pyramid& image, const std::vector<Reference>& references,
                     const std::vector<Stage>& stages, const Noise& noise,
                     Alignment& alignment) = 0;
  // The same without waiting. The result will be at the start of `state`, which is
  // kAlignmentStateBytes of the back end's memory.
  virtual void start_alignment(const Pyramid& image, const std::vector<Reference>& references,
                               const std::vector<Stage>& stages, const Noise& noise,
                               const Alignment& alignment, void* state) = 0;
};

// Instruction sets that this build has and this processor runs, best first.
std::vector<std::string> cpu_targets();
std::shared_ptr<Backend> make_cpu_backend(const std::string& target, int threads);

// Why the CUDA back end cannot run on this device, or "" if it can.
std::string cuda_problem(int device);
std::shared_ptr<Backend> make_cuda_backend(int device);
// Queues a copy between a card and pinned memory, in either direction.
void cuda_copy(void* to, const void* from, size_t bytes, int device, uintptr_t stream);

}  // namespace cbknn
