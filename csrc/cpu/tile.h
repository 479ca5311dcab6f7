// One tile of the image: its splats in depth order, and the patches that each of them reaches.
#pragma once

#include "cpu/binning.h"

namespace cbknn::CBKNN_TARGET {

// A tile has 8 x 8 patches, so a set of them is one word: a byte for each band of patches.
constexpr int kPatch = 4, kBands = kTile / kPatch, kPatches = kBands * kBands;
using Patches = uint64_t;
// A strip is the part of a patch that fills a vector.
constexpr int kStripWidth = kLanes > 1 ? kPatch : 1, kStripHeight = kLanes / kStripWidth;
constexpr int kStrips = kPatch * kPatch / kLanes;

constexpr int kGradientRow = 12;  // kSplatGradients, in whole groups of four

CBKNN_HD void add_totals(float* row, const F* g) {
  add_four_totals(row, g[0], g[1], g[2], g[3]);
  add_four_totals(row + 4, g[4], g[5], g[6], g[7]);
  add_four_totals(row + 8, g[8], g[9], g[8], g[9]);
}

// Its pixels in an image of kChannels. Those past the image's edge read as zero.
class Strip {
 public:
  CBKNN_HD Strip(int left, int top, const Camera& camera)
      : left_(left), top_(top), width_(camera.width), height_(camera.height) {}

  CBKNN_HD F u() const { return to_float(lane_index() & (kStripWidth - 1)) + float(left_); }
  CBKNN_HD F v() const { return to_float(lane_index() >> 2) + float(top_); }
  CBKNN_HD M inside() const { return (u() < float(width_)) & (v() < float(height_)); }

  CBKNN_HD void write(const F* channels, float* image) const {
    if (whole()) {
#pragma GCC unroll 5
      for (int c = 0; c < kChannels; ++c) store_rows(image + corner(c), width_, channels[c]);
      return;
    }
    float lanes[kChannels][kLanes];
#pragma GCC unroll 5
    for (int c = 0; c < kChannels; ++c) store(lanes[c], channels[c]);
    for_each_pixel([&](int64_t at, int c, int lane) { image[at] = lanes[c][lane]; });
  }
  CBKNN_HD void read(const float* image, F* channels) const {
    if (whole()) {
#pragma GCC unroll 5
      for (int c = 0; c < kChannels; ++c) channels[c] = load_rows(image + corner(c), width_);
      return;
    }
    float lanes[kChannels][kLanes] = {};
    for_each_pixel([&](int64_t at, int c, int lane) { lanes[c][lane] = image[at]; });
#pragma GCC unroll 5
    for (int c = 0; c < kChannels; ++c) channels[c] = load(lanes[c]);
  }

 private:
  CBKNN_HD bool whole() const {
    return left_ + kStripWidth <= width_ && top_ + kStripHeight <= height_;
  }
  CBKNN_HD int64_t corner(int channel) const {
    return (int64_t(channel) * height_ + top_) * width_ + left_;
  }
  // Calls copy(offset in the image, channel, lane) for what lies in the image.
  template <class Copy>
  CBKNN_HD void for_each_pixel(Copy copy) const {
    for (int y = 0; y < std::min(height_ - top_, kStripHeight); ++y)
      for (int x = 0; x < std::min(width_ - left_, kStripWidth); ++x)
        for (int c = 0; c < kChannels; ++c)
          copy(corner(c) + y * width_ + x, c, y * kStripWidth + x);
  }

  const int left_, top_, width_, height_;
};

// Where a tile lies.
struct Tile {
  int left, top;
  Camera camera;

  CBKNN_HD Strip strip(int patch, int part) const {
    return {left + patch % kBands * kPatch + part * kStripWidth % kPatch,
            top + patch / kBands * kPatch + part * kStripWidth / kPatch * kStripHeight, camera};
  }
  void prefetch(const float* image) const {
    const int rows = std::min(kTile, camera.height - top);
    const int last = std::min(kTile, camera.width - left) - 1;
    for (int c = 0; c < kChannels; ++c)
      for (int row = 0; row < rows; ++row) {
        const float* start = image + (int64_t(c) * camera.height + top + row) * camera.width + left;
        __builtin_prefetch(start, 0, 2), __builtin_prefetch(start + last, 0, 2);
      }
  }
  Patches in_image() const {
    const auto patches = [](int pixels) {
      return std::min((pixels + kPatch - 1) / kPatch, kBands);
    };
    const Patches band = (1 << patches(camera.width - left)) - 1;
    return band * 0x0101010101010101 >> kBands * (kBands - patches(camera.height - top));
  }
};

template <class Function>
CBKNN_HD void for_each_patch(Patches patches, Function function) {
  for (; patches; patches &= patches - 1) function(__builtin_ctzll(patches));
}

// A stable radix sort, on at most `digits` bytes after the high bits which all keys share. Returns
// the sorted array.
inline DepthKey* sort_by_depth(DepthKey* keys, DepthKey* spare, int size, int digits) {
  uint32_t low = ~0u, high = 0;
  for (int i = 0; i < size; ++i)
    low = std::min(low, keys[i].depth), high = std::max(high, keys[i].depth);
  if (high <= low) return keys;
  const int width = 32 - __builtin_clz(high - low);
  for (int shift = std::max(width - 8 * digits, 0); shift < width; shift += 8) {
    const auto bin = [&](DepthKey key) { return (key.depth - low) >> shift & 0xff; };
    int starts[256] = {};
    for (int i = 0; i < size; ++i) ++starts[bin(keys[i])];
    for (int k = 0, position = 0; k < 256; ++k) position += std::exchange(starts[k], position);
    for (int i = 0; i < size; ++i) spare[starts[bin(keys[i])]++] = keys[i];
    std::swap(keys, spare);
  }
  return keys;
}

// A tile's splats, nearest first. The arrays have a vector of slack.
class TileSplats {
 public:
  int size = 0;
  const DepthKey* keys = nullptr;
  Buffer<int> splats;
  Buffer<int> reached[2];  // the upper and the lower half of each one's patches

  Patches patches(int i) const {
    return uint32_t(reached[0][i]) | Patches(uint32_t(reached[1][i])) << 32;
  }

  void collect(Binning& binning, int index, const Tile& tile, bool rough) {
    size = binning.tile_starts[index + 1] - binning.tile_starts[index];
    const size_t room = size_t(size) + kLanes;
    spare_.reserve(room), splats.reserve(room), reached[0].reserve(room), reached[1].reserve(room);
    keys = sort_by_depth(&binning.keys[binning.tile_starts[index]], spare_.data(), size,
                         rough ? 2 : 4);
    if (!size) return;
    for (int i = 0, end = size; i < end; ++i) {
      splats[i] = binning.splat_of_pair[keys[i].pair];
      __builtin_prefetch(&binning.splats[splats[i]]);
      __builtin_prefetch(&binning.splats[splats[i]].half_height);
    }
    std::fill_n(&splats[size], kLanes, splats[0]);
    for (int i = 0; i < size; i += kLanes) find_patches(binning.splats.data(), i, tile);
  }

 private:
  void find_patches(const VisibleSplat* all, int first, const Tile& tile) {
    constexpr float kRoundingSlack = 0.01f, kPerPixel = 1.0f / kPatch;
    F head[4], tail[4];
    const auto splat = [&](int lane) { return &all[splats[first + lane]].splat; };
    gather_four([&](int lane) { return &splat(lane)->u; }, head);
    gather_four([&](int lane) { return &splat(lane)->color[2]; }, tail);
    // In half heights t from its centre, the ellipse spans lean t +- width sqrt(1 - t^2) patches.
    const F width = tail[2] * kPerPixel, per_row = reciprocal(tail[3]);
    const F lean = -0.5f * kPerPixel * head[3] * reciprocal(head[2]) * tail[3];
    const F rightmost = lean * inverse_root(lean * lean + width * width);
    const F u = (head[0] - float(tile.left)) * kPerPixel, top = float(tile.top) - head[1];
    const F past_right = u + (1 + kRoundingSlack);
    const F from_right = kBands + (kPatch - 1) * kPerPixel + kRoundingSlack - u;
    I halves[2] = {0, 0};
#pragma GCC unroll 8
    for (int band = 0; band < kBands; ++band) {
      const F low = (top + float(band * kPatch)) * per_row, high = low + (kPatch - 1.0f) * per_row;
      const F right = clamp(rightmost, low, high), left = clamp(-rightmost, low, high);
      const F right_room = 1.0f - right * right, left_room = 1.0f - left * left;
      const F end = past_right + lean * right + width * square_root(magnitude(right_room));
      const F rest = from_right - lean * left + width * square_root(magnitude(left_room));
      const I after = I(0xff) << to_int(clamp(where(right_room >= 0.0f, end), 0.0f, kBands));
      const I before = I(0xff) >> to_int(clamp(rest, 0.0f, kBands));
      halves[band / 4] = halves[band / 4] | (~(after | before) & 0xff) << band % 4 * kBands;
    }
    for (int k = 0; k < 2; ++k) std::memcpy(&reached[k][first], halves + k, sizeof(I));
  }

  Buffer<DepthKey> spare_;
};

}  // namespace cbknn::CBKNN_TARGET
