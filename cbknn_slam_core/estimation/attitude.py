"""What gravity and the floor say of one keyframe. Jacobians are by a twist in the camera frame."""

import math
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.kalman import Measurement
from cbknn_slam_core.geometry import se3


@dataclass(frozen=True)
class Attitude:
    up: np.ndarray
    """(3,) in the camera frame."""
    covariance: np.ndarray
    """(3, 3) of `up`."""
    foot: np.ndarray | None = None
    """(3,) the base in the camera frame, if it stands on a level floor."""
    floor: int | None = None
    """The first keyframe on that floor, whose foot is as high as this one's."""

    @property
    def noise(self) -> np.ndarray:
        return self.covariance + limits.LEAST_TILT**2 * np.eye(3)

    def suits(self, T_world_camera: np.ndarray) -> bool:
        return bool(T_world_camera[2, :3] @ self.up > math.cos(limits.MAX_TILT_CORRECTION))

    def stands_at(self, height: float | None, pose: np.ndarray, covariance: np.ndarray) -> bool:
        """Whether the foot can be so high. `covariance` is of a twist in the camera frame."""
        if self.foot is None or height is None:
            return False
        [found], [slope] = heights(pose, self.foot)
        variance = slope @ covariance @ slope + limits.FLOOR_HEIGHT**2
        return bool((found - height) ** 2 < limits.DEVIATIONS[2] ** 2 * variance)


def tilt_errors(poses: np.ndarray, ups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Residuals (..., 3) and Jacobians (..., 3, 6)."""
    vertical = poses[..., 2, :3]
    turn = se3.skew(vertical)
    return vertical - ups, np.concatenate([np.zeros_like(turn), turn], axis=-1)


def heights(poses: np.ndarray, feet: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the feet in the world (..., 1), and their Jacobians (..., 1, 6)."""
    vertical = poses[..., 2:3, :3]
    height = (vertical @ feet[..., None])[..., 0] + poses[..., 2, 3:]
    return height, np.concatenate([vertical, -vertical @ se3.skew(feet)], axis=-1)


def levelled(pose: np.ndarray, attitude: Attitude, floor_height: float | None) -> Measurement:
    """Both as a measurement of the pose's correction."""
    error, jacobian = tilt_errors(pose, attitude.up)
    if floor_height is None or attitude.foot is None:
        return Measurement(jacobian, -error, attitude.noise)
    height, slope = heights(pose, attitude.foot)
    noise = np.pad(attitude.noise, (0, 1)) + np.diag([0, 0, 0, limits.FLOOR_HEIGHT**2])
    return Measurement(np.vstack([jacobian, slope]), np.r_[-error, floor_height - height], noise)
