"""Dead-reckoning covariance, which grows along the directions that the scene leaves free."""

import numpy as np

from cbknn_slam_core.estimation.keyframe_graph import DRIFT_PER_METRE
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.tracking.frames import TrackedFrame

UNSEEN_SPEED = 0.5
"""Deviation of the speed along a free direction, in m/s."""
ODOMETRY_SLIP = 0.1
MAP_ERROR = np.diag([0.007**2] * 3 + [0.007**2] * 3)
"""What calibration and the map add to every pose, and no single alignment can show."""


class Drift:
    def __init__(self) -> None:
        self._covariance = np.zeros((6, 6))  # of a twist in the odometry frame
        self._blind = self._reported = 0.0
        self._since = np.inf

    def add(self, track: TrackedFrame, seconds: float, off_map: bool) -> None:
        """`off_map` is for a camera that has left a map which may not grow."""
        directions, moving = track.observability.free, float(np.linalg.norm(track.motion.velocity))
        if not track.observability.complete:
            speed = (
                UNSEEN_SPEED if track.motion.T_external_camera is None else ODOMETRY_SLIP * moving
            )
        elif off_map:
            directions, speed = np.diag([1, 1, 1, 0.3, 0.3, 0.3]), DRIFT_PER_METRE * moving
        else:
            return
        self._since = min(self._since, track.motion.stamp - seconds)
        # A wrong speed stays wrong, so deviations add up, and not variances.
        before, self._blind = self._blind, self._blind + speed * seconds
        free = se3.adjoint(track.motion.T_odom_camera) @ directions
        self._covariance = self._covariance + (self._blind**2 - before**2) * free @ free.T
        self._reported += speed * seconds

    def take_blind_distance(self) -> float:
        """Metres that the camera may have moved unseen since the last call."""
        distance, self._reported = self._reported, 0.0
        return distance

    def confirm(self, keyframe_stamp: float) -> None:
        """A keyframe from before the drift began has fixed the pose."""
        if keyframe_stamp <= self._since:
            self._covariance, self._blind, self._since = np.zeros((6, 6)), 0.0, np.inf

    def covariance(self, track: TrackedFrame) -> np.ndarray:
        """Of the pose in the map, in the camera frame."""
        total = track.observability.covariance + MAP_ERROR
        if not self._blind:
            return total
        to_camera = se3.adjoint(se3.inverse(track.motion.T_odom_camera))
        return total + to_camera @ self._covariance @ to_camera.T
