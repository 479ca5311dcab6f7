// The CPU back end. This file is compiled once for each instruction set.
#include "common/kernels.h"
#include "common/update.h"
#include "cpu/plain_tile.h"
#include "cpu/smoothed_tile.h"

namespace cbknn::CBKNN_TARGET {

class CpuRasterizer final : public Rasterizer {
 public:
  explicit CpuRasterizer(std::shared_ptr<Executor> executor)
      : executor_(std::move(executor)), scratch_(executor_->threads()) {}

  void forward(const std::vector<Block>& blocks, const Camera& camera, const Smoothing& smoothing,
               const Cutoffs* draft, bool for_backward, float* render) override {
    ready_ = false, camera_ = camera, smoothing_ = smoothing, draft_ = draft;
    cutoffs_ = cutoffs_of(draft);
    binning_.build(*executor_, blocks, camera, draft);
    const size_t tiles = binning_.tiles();
    if (plain_.size() < tiles) plain_.resize(tiles);
    if (smoothing.k0 && for_backward && smoothed_.size() < tiles) smoothed_.resize(tiles);
    executor_->run(binning_.tiles(), [&](int index, int thread) {
      draft_ ? draw<RoughSplat>(index, for_backward, scratch_[thread], render)
             : draw<Splat>(index, for_backward, scratch_[thread], render);
    });
    ready_ = for_backward;
  }

  void backward(const float* render, const float* render_gradient, const Adam* adam,
                double* pose_gradient) override {
    if (!ready_) throw std::logic_error("backward needs a forward pass that was kept for it");
    const size_t size = size_t(binning_.pairs()) * kGradientRow;
    pair_gradients_.reserve(size + 1), pose_sums_.resize(binning_.chunk_count);
    std::fill_n(pair_gradients_.data(), size, 0.0f);
    executor_->run(binning_.tiles(), [&](int index, int) {
      draft_ ? differentiate<RoughSplat>(index, render, render_gradient)
             : differentiate<Splat>(index, render, render_gradient);
    });
    executor_->run(binning_.chunk_count, [&](int chunk, int) {
      pose_gradient ? update<true>(chunk, adam) : update<false>(chunk, adam);
    });
    for (int k = 0; pose_gradient && k < kPoseGradients; ++k) {
      pose_gradient[k] = 0;
      for (const auto& sums : pose_sums_) pose_gradient[k] += sums[k];
    }
  }

 private:
  // A thread's working memory.
  struct Scratch {
    TileSplats list;
    SmoothedTile::Scratch smoothed;
    SmoothedTile tile;  // for a render that needs no backward pass
  };

  Tile tile_at(int index) const {
    return {index % binning_.columns * kTile, index / binning_.columns * kTile, camera_};
  }

  template <class S>
  void draw(int index, bool for_backward, Scratch& scratch, float* render) {
    const Tile tile = tile_at(index);
    const VisibleSplat* splats = binning_.splats.data();
    tile.prefetch(render);
    scratch.list.collect(binning_, index, tile, kIsRough<S>);
    if (smoothing_.k0)
      (for_backward ? smoothed_[index] : scratch.tile)
          .forward<S>(tile, scratch.list, splats, smoothing_, cutoffs_, for_backward,
                      scratch.smoothed, render);
    else if (for_backward)
      plain_[index].forward<S, true>(tile, scratch.list, splats, cutoffs_, render);
    else
      plain_[index].forward<S, false>(tile, scratch.list, splats, cutoffs_, render);
  }

  template <class S>
  void differentiate(int index, const float* render, const float* render_gradient) {
    float* rows = pair_gradients_.data();
    tile_at(index).prefetch(render), tile_at(index).prefetch(render_gradient);
    if (smoothing_.k0)
      smoothed_[index].backward<S>(tile_at(index), smoothing_, render, render_gradient, rows);
    else
      plain_[index].backward<S>(tile_at(index), binning_.splats.data(), cutoffs_, render,
                                render_gradient, rows);
  }

  // A splat's pairs are added in a fixed order, so the thread count cannot change the result.
  template <bool kForPose>
  void update(int index, const Adam* adam) {
    const Binning::Chunk& chunk = binning_.chunks[index];
    const float* gradient = &pair_gradients_[size_t(chunk.first_pair) * kGradientRow];
    const Camera camera = camera_;
    const Adam rates = adam ? *adam : Adam{};  // a copy, which no store can be taken to change
    if (adam) adam = &rates;
    F pose[kPoseGradients];
    std::fill_n(pose, kPoseGradients, F(0.0f));
    int pair = 0;
    for (size_t at = 0; at < chunk.groups.size(); ++at) {
      const Binning::Group& group = chunk.groups[at];
      if (at + kAhead < chunk.groups.size()) prefetch(chunk.groups[at + kAhead], adam);
      float rows[kLanes][kGradientRow] = {};
      for (; pair < group.pairs_end; ++pair, gradient += kGradientRow)
        add_row(rows[chunk.pairs[pair].splat & (kLanes - 1)], gradient);
      F sums[kGradientRow], strength = 0;
      for (int k = 0; k < kGradientRow; k += 4)
        gather_four([&](int lane) { return rows[lane] + k; }, sums + k);
      for (int k = 0; k < kSplatGradients; ++k) strength += magnitude(sums[k]);
      if (const M reached = strength > 0.0f; any(reached))
        update_gaussians(*group.block, group.first, camera, sums, reached, adam, pose);
    }
    for (int k = 0; kForPose && k < kPoseGradients; ++k) pose_sums_[index][k] = total(pose[k]);
  }

  CBKNN_HD static void add_row(float* __restrict sum, const float* __restrict row) {
    for (int k = 0; k < kGradientRow; ++k) sum[k] += row[k];
  }

  // A step reads more planes than the processor follows by itself.
  static constexpr int kAhead = 32 / kLanes;
  CBKNN_HD static void prefetch(const Binning::Group& group, const Adam* adam) {
    if (!adam || !group.block->state) return;
    const Planes parameters = parameters_of(*group.block, group.first);
    const Planes state = state_of(*group.block, group.first);
    for (int k = 0; k < kParameters; ++k) __builtin_prefetch(parameters.at(k));
    for (int k = adam->first_decay > 0 ? 0 : kParameters; k < kAdamPlanes; ++k)
      __builtin_prefetch(state.at(k));
  }

  std::shared_ptr<Executor> executor_;
  std::vector<Scratch> scratch_;
  std::vector<PlainTile> plain_;
  std::vector<SmoothedTile> smoothed_;
  std::vector<std::array<float, kPoseGradients>> pose_sums_;
  Binning binning_;
  Buffer<float> pair_gradients_;
  Camera camera_{};
  Smoothing smoothing_{};
  Cutoffs cutoffs_{};
  bool ready_ = false, draft_ = false;
};

std::shared_ptr<Backend> make_backend(int threads) {
  return std::make_shared<Kernels<Executor, CpuRasterizer>>(std::make_shared<Executor>(threads));
}

}  // namespace cbknn::CBKNN_TARGET
