// The image in tiles, one for each block of threads, and each tile in patches, one for each warp.
#pragma once

#include "common/projection.h"
#include "cuda/warp.h"

namespace cbknn::CBKNN_TARGET {

constexpr int kTile = 16, kPatchWidth = 8, kPatchHeight = 4, kPatches = kBlockWarps;
static_assert(kTile * kTile == kBlockThreads && kPatchWidth * kPatchHeight == kWarp);
static_assert(kCell % kPatchWidth == 0 && kCell % kPatchHeight == 0, "a warp shares its K");

struct Grid {
  int columns, rows;

  CBKNN_HD Grid(const Camera& camera, int side)
      : columns((camera.width + side - 1) / side), rows((camera.height + side - 1) / side) {}
  CBKNN_HD int size() const { return columns * rows; }
};

CBKNN_DEVICE int patch_left(int patch) { return patch % (kTile / kPatchWidth) * kPatchWidth; }
CBKNN_DEVICE int patch_top(int patch) { return patch / (kTile / kPatchWidth) * kPatchHeight; }

// Aligned so that it moves in three 16-byte loads.
struct alignas(16) VisibleSplat {
  Splat splat;
  uint16_t column, row, columns, rows;  // the tiles under its bounding box
};

// One bit for each patch of the tile at (left, top) in which the falloff reaches `min_alpha`.
CBKNN_DEVICE uint32_t patches_reached(const Splat& s, int left, int top, float min_alpha) {
  constexpr float kRoundingSlack = 0.01f;
  const float least = binary_log(min_alpha / s.opacity) - kRoundingSlack;
  const float x_per_y = -0.5f * s.xy / s.xx, y_per_x = -0.5f * s.xy / s.yy;
  const auto exponent = [&](float x, float y) { return x * (s.xx * x + s.xy * y) + s.yy * y * y; };
  uint32_t reached = 0;
#pragma unroll
  for (int patch = 0; patch < kPatches; ++patch) {
    const float x_low = left + patch_left(patch) - s.u, x_high = x_low + (kPatchWidth - 1);
    const float y_low = top + patch_top(patch) - s.v, y_high = y_low + (kPatchHeight - 1);
    // The exponent is concave, so it peaks in the column or the row nearest to the centre.
    const float x = clamp(0.0f, x_low, x_high), y = clamp(0.0f, y_low, y_high);
    const float peak = fmaxf(exponent(x, clamp(x * y_per_x, y_low, y_high)),
                             exponent(clamp(y * x_per_y, x_low, x_high), y));
    reached |= uint32_t(peak >= least) << patch;
  }
  return reached;
}

// What binning leaves for compositing. A pair is a splat in a tile. Its key is the tile's index,
// followed by kPatches bits from `patches_reached`.
struct TileLists {
  const VisibleSplat* splats;  // by Gaussian
  const uint32_t* keys;        // by pair: tile after tile, nearest first
  const int* gaussians;        // by pair
  const int* starts;           // each tile's first pair, then the end of the last tile
  const int* centres;          // projected centres in each cell; only with CB-KNN
  Cutoffs cutoffs;             // for which the splats were dealt
};

}  // namespace cbknn::CBKNN_TARGET
