// Which directions of a pose an alignment measures; see alignment/observability.py.
#pragma once

#include <Eigen/Eigenvalues>

#include "arrays.h"

namespace cbknn::estimation {

using dense::Dynamic, dense::Matrix, dense::Matrix6, dense::Vector6;

// As in alignment/observability.py, for k measured directions. No field is on the heap.
struct Observability {
  Matrix<Dynamic, 6, 6, 6> rows;              // (k, 6)
  Matrix<Dynamic, Dynamic, 6, 6> covariance;  // (k, k), of the rows
  Matrix<6, Dynamic, 6, 6> directions;        // (6, k)
  Matrix<6, Dynamic, 6, 6> free;              // (6, 6 - k)
};

// See alignment/thresholds.py.
struct ObservabilityThresholds {
  double systematic_share, correlated_pixels, min_signal_share, least_scatter;
};

// The generalised eigenvalues of signal against total are each direction's share of real shape and
// texture. The covariance is the sandwich estimator's, over the signal alone.
inline Observability observability(const Matrix6& information, const Matrix6& noise,
                                   const Matrix6& scatter, double depth,
                                   const ObservabilityThresholds& thresholds) {
  using Solver = Eigen::SelfAdjointEigenSolver<Eigen::Matrix<double, 6, 6>>;  // Its values ascend.
  // A turn moves the scene by its angle times its depth, which makes the units comparable.
  const Vector6 scale{1, 1, 1, 1 / depth, 1 / depth, 1 / depth};
  const Solver axes(Matrix6(scale.asDiagonal() * information * scale.asDiagonal()));
  const double floor =
      std::fabs(thresholds.systematic_share * axes.eigenvalues()[5] + thresholds.correlated_pixels);
  const Vector6 lengths = (axes.eigenvalues().cwiseMax(0.0).array() + floor).sqrt();
  const Matrix6 whitening =
      scale.asDiagonal() * axes.eigenvectors() * lengths.cwiseInverse().asDiagonal();
  const Matrix6 unwhitening =
      lengths.asDiagonal() * axes.eigenvectors().transpose() * scale.cwiseInverse().asDiagonal();
  const Solver shares(Matrix6(whitening.transpose() * (information - noise) * whitening));
  if (!shares.eigenvalues().allFinite() || shares.info() != Eigen::Success)
    return {{}, {}, {}, Matrix6::Identity()};  // NaN or an overflow measures nothing.
  const auto firm = (shares.eigenvalues().array() > thresholds.min_signal_share).count();

  // For all six directions, of which the firm ones come last.
  const Matrix6 rows = shares.eigenvectors().transpose() * unwhitening;
  const Matrix6 directions = whitening * shares.eigenvectors();
  const Matrix6 pulls = directions.transpose() * scatter * directions +
                        thresholds.least_scatter * Matrix6::Identity();
  const Vector6 gain = shares.eigenvalues().cwiseMin(1.0).cwiseInverse();
  const Matrix6 covariance =
      thresholds.correlated_pixels * (gain.asDiagonal() * pulls * gain.asDiagonal());
  const Vector6 motion = (scale.cwiseInverse().asDiagonal() * directions).colwise().norm();
  const Matrix6 free = directions * motion.cwiseInverse().asDiagonal();
  return {rows.bottomRows(firm), covariance.bottomRightCorner(firm, firm),
          directions.rightCols(firm), free.leftCols(6 - firm)};
}

}  // namespace cbknn::estimation
