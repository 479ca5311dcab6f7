// Projects a scene and deals its splats to the tiles they touch.
#pragma once

#include <atomic>
#include <cstring>
#include <stdexcept>
#include <utility>
#include <vector>

#include "common/kernels.h"
#include "common/projection.h"
#include "common/rough_splat.h"
#include "cpu/executor.h"

namespace cbknn::CBKNN_TARGET {

constexpr int kTile = 32;

// The ellipse in which the splat is drawn is this wide in its centre's row, and this high in all.
struct VisibleSplat {
  Splat splat;
  float half_width, half_height;
};
constexpr int kSplatFloats = sizeof(VisibleSplat) / sizeof(float);

// A pair is a splat in a tile.
struct DepthKey {
  uint32_t depth;  // the bits of a positive float, which sort as it does
  int pair;
};

// Each chunk of Gaussians is one task, and fills its own part of every array.
class Binning {
 public:
  // A vector of Gaussians of which some are visible. Each has a splat, whether it is or not.
  struct Group {
    const Block* block;
    int first;
    int pairs_end;  // in its chunk
  };
  struct Pair {
    int tile, splat;
  };
  struct Chunk {
    int begin, end;  // its Gaussians; its splats start at `begin` too
    int first_pair, pair_count;
    std::vector<Group> groups;
    Buffer<Pair> pairs;  // in the order of the Gaussians
  };

  std::vector<Block> blocks;
  std::vector<Chunk> chunks;
  Buffer<VisibleSplat> splats;
  Buffer<int> splat_of_pair;
  Buffer<DepthKey> keys;  // by tile, in the order of the Gaussians
  std::vector<int> tile_starts;
  int columns = 0, rows = 0, chunk_count = 0;

  int tiles() const { return columns * rows; }
  int pairs() const { return tile_starts.back(); }

  void build(Executor& executor, const std::vector<Block>& scene, const Camera& camera,
             const Cutoffs* draft) {
    blocks = scene;
    columns = (camera.width + kTile - 1) / kTile, rows = (camera.height + kTile - 1) / kTile;
    const int size = total_size(blocks);
    const int step = std::max(4096, (size / kMaxChunks / kBlockAlignment + 1) * kBlockAlignment);
    chunks.resize(kMaxChunks), chunk_count = (size + step - 1) / step;
    for (int k = 0; k < chunk_count; ++k)
      chunks[k].begin = k * step, chunks[k].end = std::min(size, (k + 1) * step);
    splats.reserve(size), depths_.reserve(size), spans_.resize(executor.threads());
    cursors_.assign(size_t(chunk_count) * tiles(), 0), claimed_ = 0;
    executor.run(chunk_count, [&](int chunk, int thread) {
      spans_[thread].reserve(step / kLanes);
      cull(chunks[chunk], camera);
      project(chunks[chunk], camera, draft, spans_[thread].data());
      list_pairs(chunk, spans_[thread].data());
    });
    allot();
    executor.run(chunk_count, [&](int chunk, int) { deal(chunk); });
  }

 private:
  static constexpr int kMaxChunks = 64;
  static constexpr int64_t kMaxPairs = 1 << 28;

  // The tiles under the bounding boxes of a group.
  struct Spans {
    I corner, columns, rows;
  };

  void cull(Chunk& chunk, const Camera camera) const {
    constexpr int kAhead = 64;
    chunk.groups.clear();
    const Block* block = &find_block(blocks.data(), int(blocks.size()), chunk.begin);
    for (int first = chunk.begin; first < chunk.end; ++block) {
      const Block own = *block;  // a copy, which no store can be taken to change
      const int block_end = own.first + own.size;
      for (const int end = std::min(chunk.end, block_end); first < end; first += kLanes) {
        // Blocks are too short for the processor to learn their planes by itself.
        const Block& soon = first + kAhead < block_end || block == &blocks.back() ? own : block[1];
        if (first + kAhead < soon.first + soon.size) {
          const Planes next = parameters_of(soon, first + kAhead);
          for (int k = kMean; k < kQuat; ++k) __builtin_prefetch(next.at(k));
          __builtin_prefetch(next.at(kOpacity));
        }
        const Projection projection(parameters_of(own, first), own.T_camera_block, camera);
        if (any(projection.may_be_visible())) chunk.groups.push_back({block, first, 0});
      }
    }
  }

  void project(Chunk& chunk, const Camera camera, const Cutoffs* draft, Spans* spans) {
    size_t kept = 0;
    double pairs = 0;
    for (size_t index = 0; index < chunk.groups.size(); ++index) {
      const Group group = chunk.groups[index];
      const Group& soon = chunk.groups[std::min(index + 48 / kLanes, chunk.groups.size() - 1)];
      for (int k = 0; k < kParameters; ++k)
        __builtin_prefetch(parameters_of(*soon.block, soon.first).at(k));
      Projection projection(parameters_of(*group.block, group.first), group.block->T_camera_block,
                            camera);
      SplatOf<F> s;
      Bounds bounds;
      const M visible = projection.forward(s, bounds, draft ? draft->alpha : kMinAlpha);
      if (!any(visible)) continue;
      if (draft) roughen(s);
      const F fields[] = {s.u,
                          s.v,
                          s.xx,
                          s.xy,
                          s.yy,
                          s.opacity,
                          s.color[0],
                          s.color[1],
                          s.color[2],
                          s.depth,
                          bounds.half_width,
                          bounds.half_height};
      float* out = &splats[chunk.begin + kept * kLanes].splat.u;
      for (int k = 0; k < kSplatFloats; k += 4) store_fours(out + k, kSplatFloats, fields + k);

      store(&depths_[chunk.begin + kept * kLanes], s.depth);

      const auto tile = [&](F pixel) { return round_down(where(visible, pixel) * (1.0f / kTile)); };
      const F left = tile(bounds.left), top = tile(bounds.top);
      const F across = tile(bounds.right) - left + count(visible);
      const F down = tile(bounds.bottom) - top + 1.0f;
      spans[kept] = {to_int(top) * columns + to_int(left), to_int(across), to_int(down)};
      pairs += total(across * down);
      chunk.groups[kept++] = group;
    }
    chunk.groups.resize(kept);
    if ((claimed_ += int64_t(pairs)) > kMaxPairs)
      throw std::length_error("the Gaussians cover too many tiles to render");
    chunk.pairs.reserve(size_t(pairs * 1.001) + 4);
  }

  void list_pairs(int index, const Spans* spans) {
    Chunk& chunk = chunks[index];
    Pair* out = chunk.pairs.data();
    int splat = chunk.begin;
    const int stride = columns;
    for (Group& group : chunk.groups) {
      int at[3][kLanes];
      std::memcpy(at, spans++, sizeof at);
      for (int lane = 0; lane < kLanes; ++lane, ++splat) {
        const int corner = at[0][lane], across = at[1][lane], down = at[2][lane];
        if (across <= 2 && down <= 2) {  // nearly all, and these need no branch
          out[0] = {corner, splat}, out[1] = {corner + 1, splat};
          out[across] = {corner + stride, splat}, out[across + 1] = {corner + stride + 1, splat};
          out += across * down;
        } else {
          for (int row = 0; row < down; ++row)
            for (int column = 0; column < across; ++column)
              *out++ = {corner + row * stride + column, splat};
        }
      }
      group.pairs_end = int(out - chunk.pairs.data());
    }
    chunk.pair_count = int(out - chunk.pairs.data());
    int* counts = &cursors_[size_t(index) * tiles()];
    for (const Pair* pair = chunk.pairs.data(); pair < out; ++pair) ++counts[pair->tile];
  }

  // Counts become positions: in `keys` for each chunk and tile, and among the pairs for each chunk.
  void allot() {
    int pairs = 0;
    for (int k = 0; k < chunk_count; ++k)
      chunks[k].first_pair = pairs, pairs += chunks[k].pair_count;
    tile_starts.assign(tiles() + 1, pairs);
    for (int tile = 0, position = 0; tile < tiles(); ++tile) {
      tile_starts[tile] = position;
      for (size_t chunk = 0; chunk < size_t(chunk_count); ++chunk)
        position += std::exchange(cursors_[chunk * tiles() + tile], position);
    }
    keys.reserve(pairs + 1), splat_of_pair.reserve(pairs + 1);
  }

  void deal(int index) {
    const Chunk& chunk = chunks[index];
    int* cursors = &cursors_[size_t(index) * tiles()];
    for (int k = 0, first = chunk.first_pair, size = chunk.pair_count; k < size; ++k) {
      const Pair pair = chunk.pairs[k];
      DepthKey key{0, first + k};
      std::memcpy(&key.depth, &depths_[pair.splat], sizeof key.depth);
      keys[cursors[pair.tile]++] = key, splat_of_pair[key.pair] = pair.splat;
    }
  }

  std::vector<Buffer<Spans>> spans_;  // by thread
  Buffer<float> depths_;              // the splats', again: `deal` reads nothing else of them
  std::vector<int> cursors_;
  std::atomic<int64_t> claimed_{0};
};

}  // namespace cbknn::CBKNN_TARGET
