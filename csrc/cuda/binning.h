// Projects a scene and deals its splats to the tiles they touch. Splats are sorted by depth first,
// so the far more numerous pairs need only a stable sort on the few bits of the tile.
#pragma once

#include "common/kernels.h"
#include "cuda/sorting.h"
#include "cuda/tiling.h"

namespace cbknn::CBKNN_TARGET {

// How many of the ascending `values` are below `limit`.
template <class T>
CBKNN_DEVICE int count_below(const T* values, int size, T limit) {
  int low = 0, high = size;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (values[middle] < limit)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

struct ProjectOp {
  const Block* blocks;
  int block_count;
  Camera camera;
  float min_alpha;
  VisibleSplat* splats;
  uint32_t* depths;  // the bits of a positive float, which sort as it does; 0 if culled
  int* gaussians;
  int* centres;  // may be null

  CBKNN_DEVICE void operator()(int index) const {
    const Block& block = find_block(blocks, block_count, index);
    Projection projection(parameters_of(block, index), block.T_camera_block, camera);
    Splat s;
    Bounds bounds;
    const bool visible = projection.may_be_visible() && projection.forward(s, bounds, min_alpha);
    depths[index] = visible ? __float_as_uint(s.depth) : 0;
    gaussians[index] = index;
    if (!visible) return;
    const uint16_t column = int(bounds.left) / kTile, row = int(bounds.top) / kTile;
    splats[index] = {s, column, row, uint16_t(int(bounds.right) / kTile - column + 1),
                     uint16_t(int(bounds.bottom) / kTile - row + 1)};
    if (centres) count_centre(s.u + 0.5f, s.v + 0.5f);
  }

  CBKNN_DEVICE void count_centre(float x, float y) const {
    const Grid cells(camera, kCell);
    if (x >= 0 && x < cells.columns * kCell && y >= 0 && y < cells.rows * kCell)
      atomicAdd(&centres[int(y) / kCell * cells.columns + int(x) / kCell], 1);
  }
};

struct CountPairsOp {
  const VisibleSplat* splats;
  const uint32_t* depths;
  const int* gaussians;
  int64_t* counts;

  CBKNN_DEVICE void operator()(int rank) const {
    const VisibleSplat& s = splats[gaussians[rank]];
    counts[rank] = depths[rank] ? int64_t(s.columns) * s.rows : 0;
  }
};

// One thread a pair, so that a splat which fills the screen holds up no warp.
struct MakePairsOp {
  const VisibleSplat* splats;
  const int* by_depth;
  const int64_t* ends;  // of each splat's pairs, in depth order
  int size;
  Grid tiles;
  float min_alpha;
  uint32_t* keys;
  int* gaussians;

  CBKNN_DEVICE void operator()(int pair) const {
    const int rank = count_below(ends, size, int64_t(pair) + 1);
    if (rank == size) {  // room that a guess has left over
      keys[pair] = tiles.size() << kPatches, gaussians[pair] = 0;
      return;
    }
    const int gaussian = by_depth[rank];
    const VisibleSplat s = splats[gaussian];
    const int nth = int(ends[rank]) - 1 - pair;
    const int column = s.column + nth % s.columns, row = s.row + nth / s.columns;
    const uint32_t patches = patches_reached(s.splat, column * kTile, row * kTile, min_alpha);
    // A tile that only the bounding box touches is replaced by one past the last.
    const uint32_t tile = patches ? row * tiles.columns + column : tiles.size();
    keys[pair] = tile << kPatches | patches;
    gaussians[pair] = gaussian;
  }
};

struct FindTilesOp {
  const uint32_t* keys;
  int pairs;
  int* starts;

  CBKNN_DEVICE void operator()(int tile) const {
    starts[tile] = count_below(keys, pairs, uint32_t(tile) << kPatches);
  }
};

class Binning {
 public:
  const Block* blocks() const { return blocks_.data(); }
  int block_count() const { return block_count_; }
  int gaussians() const { return by_depth_.size(); }
  TileLists lists() const {
    return {splats_.data(), pairs_.keys(),   pairs_.gaussians(),
            starts_.data(), centres_.data(), cutoffs_};
  }

  void build(Executor& executor, const std::vector<Block>& scene, const Camera& camera,
             const Cutoffs& cutoffs, bool count_centres, bool may_guess) {
    cutoffs_ = cutoffs;
    project(executor, scene, camera, count_centres);
    by_depth_.sort(executor, scratch_, 0, 32);
    count_pairs(executor);
    guessed_ = may_guess && guess_ > 0;
    pairs_.resize(guessed_ && gaussians() ? guess_ : read_count(executor));
    deal(executor, Grid(camera, kTile));
  }

  bool guessed_enough(Executor& executor) {
    return !guessed_ || read_count(executor) <= pairs_.size();
  }

 private:
  static constexpr int64_t kMaxPairs = 1 << 29;

  void project(Executor& executor, const std::vector<Block>& scene, const Camera& camera,
               bool count_centres) {
    const int size = total_size(scene), cells = count_centres ? Grid(camera, kCell).size() : 0;
    block_count_ = int(scene.size());
    blocks_.reserve(block_count_), splats_.reserve(size), centres_.reserve(cells);
    by_depth_.resize(size);
    executor.upload(blocks_.data(), scene.data(), scene.size());
    executor.clear(centres_.data(), cells);
    executor.for_each(size, ProjectOp{blocks(), block_count_, camera, cutoffs_.alpha,
                                      splats_.data(), by_depth_.keys(), by_depth_.gaussians(),
                                      count_centres ? centres_.data() : nullptr});
  }

  void count_pairs(Executor& executor) {
    const int size = gaussians();
    if (size == 0) return;
    ends_.reserve(size);
    executor.for_each(
        size, CountPairsOp{splats_.data(), by_depth_.keys(), by_depth_.gaussians(), ends_.data()});
    accumulate(executor, scratch_, ends_.data(), size);
  }

  // The one place where a render waits for the card: the host must size the list of pairs.
  int read_count(Executor& executor) {
    const int size = gaussians();
    if (size == 0) return 0;
    int64_t pairs;
    executor.download(&pairs, ends_.data() + size - 1, 1);
    if (pairs > kMaxPairs) throw std::length_error("the Gaussians cover too many tiles to render");
    guess_ = std::max(int(pairs + pairs / 2), guess_ - guess_ / 16);
    return int(pairs);
  }

  void deal(Executor& executor, const Grid& tiles) {
    starts_.reserve(tiles.size() + 1);
    executor.for_each(pairs_.size(),
                      MakePairsOp{splats_.data(), by_depth_.gaussians(), ends_.data(), gaussians(),
                                  tiles, cutoffs_.alpha, pairs_.keys(), pairs_.gaussians()});
    const int tile_bits = 32 - __builtin_clz(tiles.size());
    pairs_.sort(executor, scratch_, kPatches, kPatches + tile_bits);
    executor.for_each(tiles.size() + 1, FindTilesOp{pairs_.keys(), pairs_.size(), starts_.data()});
  }

  int block_count_ = 0, guess_ = 0;
  bool guessed_ = false;
  Cutoffs cutoffs_{};
  Buffer<Block> blocks_;
  Buffer<VisibleSplat> splats_;
  Buffer<int64_t> ends_;
  Buffer<int> starts_, centres_;
  Buffer<char> scratch_;
  KeyedList by_depth_, pairs_;
};

}  // namespace cbknn::CBKNN_TARGET
