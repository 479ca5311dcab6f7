// One Gauss-Newton step from summed normal equations. It runs where the sums are, so that a whole
// alignment on the GPU needs no trip to the host.
#pragma once

#include "common/residuals.h"

namespace cbknn::CBKNN_TARGET {

// T_camera_reference for the current estimate.
CBKNN_HD void place_references(AlignmentState& state) {
  const auto& A = state.alignment.T_camera_world;
  for (int k = 0; k < kMaxReferences; ++k) {
    const auto& B = state.T_world_reference[k].m;
    for (int i = 0; i < 3; ++i)
      for (int j = 0; j < 4; ++j)
        state.T_camera_reference[k].m[i][j] = float(A[i][0] * B[0][j] + A[i][1] * B[1][j] +
                                                    A[i][2] * B[2][j] + (j == 3 ? A[i][3] : 0));
  }
}

struct GaussNewtonOp {
  // A stage ends once a step moves the image by less than this many of its pixels.
  static constexpr double kConverged = 0.1;
  static constexpr double kMinGain = 0.2, kMaxGain = 5;
  AlignmentState* state;
  Stage stage;
  int stage_index, references;
  float focal_length;

  CBKNN_HD bool finished() const { return state->finished_stages > stage_index; }

  CBKNN_HD void operator()() const {
    Alignment& alignment = state->alignment;
    double system[6][7] = {}, exposure[kMaxReferences][2][7];
    for (int k = 0; k < references; ++k)
      if (stage.weights[k] > 0) add_reference(k, system, exposure[k]);
    for (int i = 0; i < 6; ++i) {
      for (int j = 0; j < 6; ++j) alignment.information[i][j] = system[i][j];
      alignment.gradient[i] = system[i][6];
    }
    if (stage.iterations == 0) return;

    add_prior(system);
    double step[6], size = 0;
    solve(system, step);
    for (int i = 0; i < 6; ++i) size += step[i] * step[i];
    if (!(size * focal_length * focal_length > kConverged * kConverged))
      state->finished_stages = stage_index + 1;
    if (!(size < 1e6)) return;
    move(step);
    for (int k = 0; k < references; ++k)
      if (stage.weights[k] > 0) expose(k, exposure[k], step);
    place_references(*state);
    ++alignment.iterations;
  }

 private:
  // Adds reference k's [H | b] with its gain and offset eliminated, and keeps their two rows.
  CBKNN_HD void add_reference(int k, double system[6][7], double exposure[2][7]) const {
    const double* sums = state->sums[k];
    double full[kUnknowns][kUnknowns + 1];
    for (int i = 0, entry = 0; i < kUnknowns; ++i) {
      for (int j = i; j < kUnknowns; ++j, ++entry) full[i][j] = full[j][i] = sums[entry];
      full[i][kUnknowns] = sums[kRightSide + i];
    }
    // A pull toward a gain of one: else a poor start is best explained by a gain of zero.
    const double stiffness = 0.005 * full[7][7] + 1;
    full[6][6] += stiffness, full[7][7] += 1;
    full[6][kUnknowns] += stiffness * (state->alignment.gain[k] - 1);
    const double determinant = full[6][6] * full[7][7] - full[6][7] * full[6][7];
    for (int j = 0; j < 7; ++j) {
      const int column = j < 6 ? j : kUnknowns;
      exposure[0][j] = (full[7][7] * full[6][column] - full[6][7] * full[7][column]) / determinant;
      exposure[1][j] = (full[6][6] * full[7][column] - full[6][7] * full[6][column]) / determinant;
      for (int i = 0; i < 6; ++i)
        system[i][j] += stage.weights[k] * (full[i][column] - full[i][6] * exposure[0][j] -
                                            full[i][7] * exposure[1][j]);
    }
    for (int i = 0; i < kStats; ++i) state->alignment.stats[k][i] = sums[kStatSums + i];
  }

  CBKNN_HD void add_prior(double system[6][7]) const {
    const Alignment& alignment = state->alignment;
    const auto &T = alignment.T_camera_world, &P = alignment.T_prior;
    double R[3][3], error[6];
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 3; ++j)
        R[i][j] = T[i][0] * P[j][0] + T[i][1] * P[j][1] + T[i][2] * P[j][2];
      error[i] = T[i][3] - (R[i][0] * P[0][3] + R[i][1] * P[1][3] + R[i][2] * P[2][3]);
    }
    for (int i = 0; i < 3; ++i)
      error[3 + i] = (R[(i + 2) % 3][(i + 1) % 3] - R[(i + 1) % 3][(i + 2) % 3]) / 2;
    for (int i = 0; i < 6; ++i) {
      system[i][i] += alignment.prior_information[i] + 1e-6 * system[i][i] + 1;
      system[i][6] += alignment.prior_information[i] * error[i];
    }
  }

  // H step = -b, by elimination; H is positive definite.
  CBKNN_HD static void solve(double system[6][7], double* step) {
    for (int i = 0; i < 6; ++i)
      for (int row = i + 1; row < 6; ++row) {
        const double factor = system[row][i] / system[i][i];
        for (int j = i; j < 7; ++j) system[row][j] -= factor * system[i][j];
      }
    for (int i = 5; i >= 0; --i) {
      double rest = -system[i][6];
      for (int j = i + 1; j < 6; ++j) rest -= system[i][j] * step[j];
      step[i] = rest / system[i][i];
    }
  }

  // The Cayley transform turns the step into an exact rotation without trigonometry.
  CBKNN_HD void move(const double* step) const {
    auto& T = state->alignment.T_camera_world;
    const double w[3] = {step[3] / 2, step[4] / 2, step[5] / 2};
    const double scale = 2 / (1 + w[0] * w[0] + w[1] * w[1] + w[2] * w[2]);
    for (int j = 0; j < 4; ++j) {
      double once[3];
      for (int i = 0; i < 3; ++i)
        once[i] = w[(i + 1) % 3] * T[(i + 2) % 3][j] - w[(i + 2) % 3] * T[(i + 1) % 3][j];
      for (int i = 0; i < 3; ++i) {
        const double twice =
            w[(i + 1) % 3] * once[(i + 2) % 3] - w[(i + 2) % 3] * once[(i + 1) % 3];
        T[i][j] += scale * (once[i] + twice) + (j == 3 ? step[i] : 0);
      }
    }
  }

  CBKNN_HD void expose(int k, const double exposure[2][7], const double* step) const {
    double change[2] = {-exposure[0][6], -exposure[1][6]};
    for (int i = 0; i < 2; ++i)
      for (int j = 0; j < 6; ++j) change[i] -= exposure[i][j] * step[j];
    Alignment& alignment = state->alignment;
    alignment.gain[k] = float(fmin(kMaxGain, fmax(kMinGain, alignment.gain[k] + change[0])));
    alignment.offset[k] += float(change[1]);
  }
};

}  // namespace cbknn::CBKNN_TARGET
