// Plain data that crosses between Python, the host and the device.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define CBKNN_HD __host__ __device__ __forceinline__
#else
#define CBKNN_HD inline __attribute__((always_inline))
#endif

namespace cbknn {

// Pixel centres are at integer coordinates.
struct Camera {
  float fx, fy, cx, cy;
  int width, height;
  float near = 0.1f;      // Gaussians that are nearer are not rendered
  float dilation = 0.3f;  // square pixels, added to every splat's variance

  CBKNN_HD int pixels() const { return width * height; }
  CBKNN_HD Camera halved() const {
    return {fx / 2,     fy / 2, (cx - 0.5f) / 2, (cy - 0.5f) / 2, width / 2,
            height / 2, near,   dilation};
  }
};

struct Pose {
  float m[3][4];
};

// Gaussians are stored as one plane per parameter. A zero quaternion marks an empty slot. A step of
// Adam lengthens it by one, so a Gaussian takes its age along wherever it is copied or saved.
enum Parameter { kMean = 0, kScale = 3, kQuat = 6, kOpacity = 10, kColor = 11, kParameters = 14 };
// Adam keeps two moments per parameter and a step count per Gaussian.
constexpr int kAdamPlanes = 2 * kParameters + 1;
// A block's size is a multiple of this, so that no SIMD vector straddles two blocks.
constexpr int kBlockAlignment = 16;

// Gaussians that share a frame. A scene is a list of blocks, numbered consecutively.
struct Block {
  float* parameters;  // (kParameters, size)
  float* state;       // gradients (kParameters, size) or Adam's (kAdamPlanes, size); null if frozen
  int first, size;
  Pose T_camera_block;
};

// A render is (kChannels, height, width): red, green, blue, depth, silhouette.
enum Channel { kDepth = 3, kSilhouette = 4, kChannels = 5 };

struct Smoothing {
  int k0;  // 0 renders without CB-KNN
  float alpha, beta, motion;
  bool position, color;
};

// A splat adds nothing to a pixel where its falloff, or the light that reaches it, is less.
struct Cutoffs {
  float alpha, transmittance;
};

// Scales move in log space and opacity in logit space. Gaussians past the limits are pruned.
struct Adam {
  float mean_rate, scale_rate, rotation_rate, opacity_rate, color_rate;
  float min_opacity, max_footprint;  // the footprint is the largest scale over the distance
  // The rates fall to nothing over `life` steps, but colour's only to this share.
  float life, settled_color;
  float max_growth;  // in pixels: no step makes a scale larger than this
  // Little momentum: each step sees another view, and a Gaussian gets only some tens of them.
  float first_decay = 0.5f, second_decay = 0.999f;
};

// dL/dE for the camera-frame map q -> E[:, :3] q + E[:, 3] at E = identity, row by row.
constexpr int kPoseGradients = 12;

struct Image {
  const uint8_t* color;  // (3, height, width)
  const float* depth;    // (height, width) metres, 0 where unknown, negative where masked
};

// When each row was taken, in seconds from the middle colour row, and how the camera moved.
struct Shutter {
  float color_readout, depth_readout, depth_delay;
  float velocity[6];  // in the camera frame: translation, then rotation
};

// A Huber loss on each channel; with a delta near zero it is L1. Masked pixels never count.
struct Loss {
  float color_weight, depth_weight, color_delta, depth_delta, min_silhouette;
  float gain[3];  // exposure: multiplies the rendered colour
  // At zero this is the paper's loss, over pixels with depth. Otherwise a gap in the silhouette has
  // this weight and is no error of depth, and pixels without depth teach their colour.
  float cover_weight = 0;
  // Whether a pixel without depth asks to be covered, or only colours what covers it.
  bool fill_holes = false;
  // The colour error's differences between pixels that lie `detail_pixels` apart, across and down,
  // add to the gradient with this weight. `width` is the image's.
  float detail_weight = 0;
  int detail_pixels = 1, width = 1;
};
// Newton's step on a loss's gain is knee * slope / curvature. A free gain would let the map's
// brightness wander, so one whose logarithm is within `same` of zero loses up to `share` of that.
struct Exposure {
  double knee, curvature[3], share, same, max_gain;
};
enum LossSum { kLossValue = 0, kLossPixels = 1, kLossGain = 2, kLossSums = 5 };

// Space is free where measured depth lies beyond it by more than `absolute + quadratic z^2`.
struct Margin {
  float absolute, quadratic;
  // A Gaussian on the measured surface goes too if its mean scale over its distance exceeds this.
  float max_footprint = 1e9f;
};

// Each level halves the one before. Levels follow one another in both arrays.
enum SurfacePlane { kZ, kIntensity, kGradientX, kGradientY, kNormal, kSurfacePlanes = 7 };
struct Pyramid {
  float* texels;   // per level (height, width, 2): intensity (NaN if unknown), depth (0 if unknown)
  float* surface;  // per level (kSurfacePlanes, samples); only a reference needs it
  Camera camera;

  // Neighbours on a fine level tell an alignment much the same, so its surface holds only one in
  // so many runs of pixels. It goes by angular resolution, and spares the coarse levels.
  static constexpr int kRun = 16;
  CBKNN_HD int thinning() const {
    return camera.fx > 181 && camera.width >= 64 && camera.height >= 64 ? 2 : 1;
  }
  CBKNN_HD int samples() const {
    const int span = kRun * thinning();
    return span == kRun ? camera.pixels() : (camera.pixels() + span - 1) / span * kRun;
  }
  // Multiples of the golden ratio pick the runs, which then form no stripes at any width.
  CBKNN_HD static int pixel_of(int sample, int thinning) {
    const unsigned run = unsigned(sample) / kRun, pick = (run * 0x9e3779b9u >> 16) * thinning >> 16;
    return int((run * thinning + pick) * kRun + unsigned(sample) % kRun);
  }

  CBKNN_HD Pyramid halved() const {
    float* next = surface ? surface + kSurfacePlanes * samples() : nullptr;
    return {texels + 2 * camera.pixels(), next, camera.halved()};
  }
  CBKNN_HD Pyramid level(int index) const {
    Pyramid result = *this;
    while (index-- > 0) result = result.halved();
    return result;
  }
};

}  // namespace cbknn
