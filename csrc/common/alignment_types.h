// The question and the answer of a dense alignment.
#pragma once

#include "common/types.h"

namespace cbknn {

constexpr int kMaxReferences = 4;
constexpr int kTriangle = 21;  // the upper triangle of a 6x6 matrix
// Radians by which the pixel grid turns a gradient, alike in both images. It makes a straight edge
// seem to fix the direction along itself, so it counts as noise.
constexpr float kAliasing = 0.1f;

struct Reference {
  Pyramid pyramid;
  Pose T_world_reference;
  int level_shift = 0;  // its level of the image's resolution is this many further up
};

// Gauss-Newton iterations on one pyramid level. With none, the stage only evaluates the pose.
struct Stage {
  int level, iterations;
  float weights[kMaxReferences];
  int band = 0, bands = 1;  // only this one of so many bands of the references' rows is used
};

struct Noise {
  float intensity;  // standard deviations: intensity in 0..1, depth in metres at one metre
  float depth;
  float gate;          // depths farther apart than this, at one metre, are different surfaces
  float min_gradient;  // weaker intensity gradients are taken for sensor noise
};

// How one reference agrees with the image: pixel counts, then sums of gradient products.
enum Stat {
  kUsable,
  kInView,
  kCompared,
  kInliers,
  kSeenThrough,
  kCrossGradient,
  kReferenceGradient,
  kImageGradient,
  kStats
};

// Twists act on the left of T_camera_world: translation, then rotation, in the camera frame.
struct Alignment {
  double T_camera_world[3][4];
  double T_prior[3][4];
  double prior_information[6];
  double information[6][6];  // of the images alone, at the last iteration
  double gradient[6];
  double stats[kMaxReferences][kStats];
  float gain[kMaxReferences], offset[kMaxReferences];
  int iterations;
  // If asked for, at the last stage: noise's share of J'WJ, then the scatter J'W r r'WJ.
  bool with_uncertainty;
  double uncertainty[kMaxReferences][2][kTriangle];
};

constexpr size_t kAlignmentStateBytes = 4608;

// The sums that one iteration needs: for each, op over `size` elements, into `out`.
template <class Op>
struct Terms {
  struct Term {
    int size;
    Op op;
    double* out;
  } at[kMaxReferences];
  int count;
};

}  // namespace cbknn
