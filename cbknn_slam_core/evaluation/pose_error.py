"""Absolute and relative trajectory error, as the TUM RGB-D benchmark defines them."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory, nearest_stamps

MAX_STAMP_GAP = 0.02
RPE_FRAMES = 30
MIN_POSES = 3


@dataclass(frozen=True)
class Comparison:
    """The estimated poses that have a true one, moved rigidly onto the truth."""

    stamps: np.ndarray
    estimate: np.ndarray
    truth: np.ndarray
    T_truth_world: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        """Each position's error in metres."""
        return np.linalg.norm(self.estimate[:, :3, 3] - self.truth[:, :3, 3], axis=1)

    @property
    def ate(self) -> float:
        """Root mean square, in metres."""
        return _rms(self.errors)

    def rpe(self, frames: int = RPE_FRAMES) -> tuple[float, float] | None:
        """Root mean square in metres and degrees, over all pairs of poses this far apart."""
        if len(self.stamps) <= frames:
            return None
        estimated = se3.inverse(self.estimate[:-frames]) @ self.estimate[frames:]
        true = se3.inverse(self.truth[:-frames]) @ self.truth[frames:]
        error = se3.inverse(true) @ estimated
        return _rms(se3.distance(error)), _rms(np.degrees(se3.angle(error)))


def compare(estimate: Trajectory, truth: Trajectory | None) -> Comparison | None:
    """Pair poses by stamp and align them, without scale. None if too few have a partner."""
    if truth is None or len(truth) == 0:
        return None
    partner = nearest_stamps(truth.stamps, estimate.stamps)
    paired = np.abs(truth.stamps[partner] - estimate.stamps) <= MAX_STAMP_GAP
    if paired.sum() < MIN_POSES:
        return None
    poses, true_poses = estimate.poses[paired], truth.poses[partner[paired]]
    T_truth_world = se3.fit(poses[:, :3, 3], true_poses[:, :3, 3])
    return Comparison(estimate.stamps[paired], T_truth_world @ poses, true_poses, T_truth_world)


def pose_metrics(
    final: Trajectory, truth: Trajectory | None, online: Trajectory | None = None
) -> dict[str, float]:
    """The entries of metrics.json that need ground truth; none if there is too little of it."""
    metrics: dict[str, float] = {}
    for kind, trajectory in (("", final), ("_online", online)):
        if trajectory is None or (comparison := compare(trajectory, truth)) is None:
            continue
        metrics[f"ate{kind}_rmse_cm"] = 100 * comparison.ate
        if rpe := comparison.rpe():
            metrics[f"rpe{kind}_rmse_cm"], metrics[f"rpe{kind}_rmse_deg"] = 100 * rpe[0], rpe[1]
    return metrics


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
