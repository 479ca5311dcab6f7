// The back end, once for every target. A target brings its Rasterizer and an Executor with:
//   Buffer<T>             scratch memory: reserve(n), data()
//   upload, download      copies to and from it; download waits for earlier work
//   for_each(n, op)       op(first) for each vector of n elements
//   sum(n, op, out)       op(first, sums) likewise; the Op::kSums totals go to `out`, its memory
//   once(op)              op() after earlier work
//   iterate(terms, op, n) up to n times, until op.finished(): sum the Terms, then op()
#pragma once

#include <algorithm>
#include <type_traits>

#include "common/backend.h"
#include "common/carving.h"
#include "common/gauss_newton.h"
#include "common/loss.h"
#include "common/normal_equations.h"
#include "common/pyramid.h"
#include "common/shutter.h"

namespace cbknn::CBKNN_TARGET {

inline int total_size(const std::vector<Block>& blocks) {
  return blocks.empty() ? 0 : blocks.back().first + blocks.back().size;
}

template <class Executor, class TargetRasterizer>
class Kernels final : public Backend {
 public:
  explicit Kernels(std::shared_ptr<Executor> executor) : executor_(std::move(executor)) {
    sums_.reserve(kLossSums);
    gain_.reserve(3);
    state_.reserve(1);
  }

  void set_stream(uintptr_t stream) override { executor_->set_stream(stream); }

  std::unique_ptr<Rasterizer> make_rasterizer() override {
    return std::make_unique<TargetRasterizer>(executor_);
  }

  void loss(const float* render, const Image& target, int pixels, const Loss& loss,
            float* render_gradient, double* sums) override {
    differentiate(render, target, pixels, loss, nullptr, render_gradient);
    if (sums) executor_->download(sums, sums_.data(), kLossSums);
  }

  void exposed_loss(const float* render, const Image& target, int pixels, const Loss& guess,
                    const Exposure& exposure, const Loss& loss, float* render_gradient) override {
    executor_->sum(pixels, LossOp{render, target, pixels, guess, nullptr, nullptr}, sums_.data());
    executor_->once(ExposureOp{sums_.data(), guess, exposure, gain_.data()});
    differentiate(render, target, pixels, loss, gain_.data(), render_gradient);
  }

  int carve_gaussians(const std::vector<Block>& blocks, const Camera& camera, const float* depth,
                      Margin margin) override {
    blocks_.reserve(blocks.size());
    executor_->upload(blocks_.data(), blocks.data(), blocks.size());
    return tally(total_size(blocks),
                 CarveGaussiansOp{blocks_.data(), int(blocks.size()), {camera, depth, margin}});
  }

  int carve_depth(float* old_depth, const Camera& old_camera, const Pose& T_camera_old,
                  const Camera& camera, const float* depth, Margin margin) override {
    return tally(old_camera.pixels(),
                 CarveDepthOp{old_depth, old_camera, T_camera_old, {camera, depth, margin}});
  }

  void bin_depth(const float* depth, int stride, int factor, float near, float far, float* binned,
                 int width, int height) override {
    const auto run = [&](auto side) {
      using Op = BinDepthOp<decltype(side)::value>;
      executor_->for_each(width * height,
                          Op{depth, stride, factor, near, far, binned, width, height});
    };
    if (factor == 1) run(std::integral_constant<int, 1>());
    if (factor == 2) run(std::integral_constant<int, 2>());
    if (factor == 3) run(std::integral_constant<int, 3>());
    if (factor >= 4) run(std::integral_constant<int, 4>());
  }

  void deskew(const Image& image, const Camera& camera, const Shutter& shutter, uint8_t* color,
              float* depth) override {
    executor_->for_each(camera.pixels(), DeskewOp{image, camera, shutter, color, depth});
  }

  void deskew_pyramid(const Pyramid& source, const Shutter& shutter, const Pyramid& target,
                      int levels) override {
    executor_->for_each(target.camera.pixels(), DeskewTexelsOp{source, target, shutter});
    halve(target, levels);
  }

  void pyramid_of_image(const Image& image, const Pyramid& pyramid, int levels) override {
    executor_->for_each(pyramid.camera.pixels(), ImageTexelsOp{image, pyramid});
    halve(pyramid, levels);
  }

  void pyramid_of_render(const float* render, float min_silhouette, const Pyramid& pyramid,
                         int levels) override {
    executor_->for_each(pyramid.camera.pixels(), RenderTexelsOp{render, min_silhouette, pyramid});
    halve(pyramid, levels);
  }

  void add_surface(const Pyramid& pyramid, int first_level, int levels) override {
    for (int index = first_level; index < levels; ++index) {
      const Pyramid level = pyramid.level(index);
      const int reach = std::clamp(int(level.camera.fx / 100), 1, 4);
      executor_->for_each(level.samples(),
                          SurfaceOp{level, level.thinning(), level.samples(), reach});
    }
  }

  void align(const Pyramid& image, const std::vector<Reference>& references,
             const std::vector<Stage>& stages, const Noise& noise, Alignment& alignment) override {
    start_alignment(image, references, stages, noise, alignment, state_.data());
    executor_->download(&alignment, &state_.data()->alignment, 1);
  }

  void start_alignment(const Pyramid& image, const std::vector<Reference>& references,
                       const std::vector<Stage>& stages, const Noise& noise,
                       const Alignment& alignment, void* memory) override {
    AlignmentState *state = static_cast<AlignmentState*>(memory), start{};
    start.alignment = alignment;
    for (size_t k = 0; k < references.size(); ++k)
      start.T_world_reference[k] = references[k].T_world_reference;
    place_references(start);
    executor_->upload(state, &start, 1);
    for (size_t index = 0; index < stages.size(); ++index)
      run_stage(state, image, references, stages[index], int(index), noise);
    if (alignment.with_uncertainty && !stages.empty())
      for (int k = 0; k < int(references.size()); ++k) {
        const Residuals pixels = residuals(state, image, references[k], k, stages.back(), noise);
        executor_->sum(pixels.end - pixels.begin, UncertaintyOp{pixels},
                       state->alignment.uncertainty[k][0]);
      }
  }

 private:
  void differentiate(const float* render, const Image& target, int pixels, const Loss& loss,
                     const float* gain, float* gradient) {
    const bool detailed = loss.detail_weight > 0;
    if (detailed) color_gradient_.reserve(3 * size_t(pixels));
    float* color = detailed ? color_gradient_.data() : gradient;
    executor_->sum(pixels, LossOp{render, target, pixels, loss, color, gradient, gain},
                   sums_.data());
    if (detailed)
      executor_->for_each(pixels, DetailOp{color, loss.width, pixels / loss.width,
                                           loss.detail_pixels, loss.detail_weight, gradient});
  }

  template <class Op>
  int tally(int size, const Op& op) {
    double result;
    executor_->sum(size, op, sums_.data());
    executor_->download(&result, sums_.data(), 1);
    return int(result);
  }

  // No vector straddles two runs.
  static int band_start(const Pyramid& level, int band, int bands) {
    if (band == bands) return level.samples();
    return int(int64_t(level.samples()) * band / bands) / Pyramid::kRun * Pyramid::kRun;
  }

  void halve(Pyramid level, int levels) {
    for (; levels > 1; --levels, level = level.halved())
      executor_->for_each(level.halved().camera.pixels(), HalveOp{level, level.halved()});
  }

  static Residuals residuals(const AlignmentState* state, const Pyramid& image,
                             const Reference& reference, int index, const Stage& stage,
                             Noise noise) {
    // A coarse level starts farther from the answer.
    noise.gate *= 1 + 0.5f * stage.level;
    const Pyramid level = reference.pyramid.level(stage.level + reference.level_shift);
    const int begin = band_start(level, stage.band, stage.bands);
    const int end = band_start(level, stage.band + 1, stage.bands);
    return {image.level(stage.level), level,           noise, state, index,
            level.thinning(),         level.samples(), begin, end};
  }

  void run_stage(AlignmentState* state, const Pyramid& image,
                 const std::vector<Reference>& references, const Stage& stage, int index,
                 const Noise& noise) {
    const int count = int(references.size());
    Terms<NormalEquationsOp> terms{};
    for (int k = 0; k < count; ++k) {
      if (!(stage.weights[k] > 0)) continue;
      const Residuals pixels = residuals(state, image, references[k], k, stage, noise);
      terms.at[terms.count++] = {pixels.end - pixels.begin, {pixels}, state->sums[k]};
    }
    const GaussNewtonOp step{state, stage, index, count, image.level(stage.level).camera.fx};
    executor_->iterate(terms, step, std::max(stage.iterations, 1));
  }

  std::shared_ptr<Executor> executor_;
  typename Executor::template Buffer<double> sums_;
  typename Executor::template Buffer<float> gain_, color_gradient_;
  typename Executor::template Buffer<Block> blocks_;
  typename Executor::template Buffer<AlignmentState> state_;
};

}  // namespace cbknn::CBKNN_TARGET
