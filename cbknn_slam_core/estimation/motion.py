"""Where the camera will be: constant velocity, or what odometry and a gyro say."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3

COAST_SECONDS = 0.3
"""A velocity says little about a time farther ahead."""


@dataclass(frozen=True)
class Motion:
    """The last tracked frame's time, pose and velocity, and its other sensors' readings."""

    stamp: float
    T_odom_camera: np.ndarray
    velocity: np.ndarray
    T_external_camera: np.ndarray | None
    R_gyro_camera: np.ndarray | None

    @classmethod
    def at(cls, frame: Frame, T_odom_camera: np.ndarray, velocity: np.ndarray) -> "Motion":
        external, gyro = (
            None if reading is None else np.array(reading, dtype=float)
            for reading in (frame.T_odom_camera, frame.R_gyro_camera)
        )
        return cls(frame.stamp, T_odom_camera, velocity, external, gyro)

    def predict(self, frame: Frame) -> np.ndarray:
        step = se3.exp(self.velocity * np.clip(frame.stamp - self.stamp, 0, COAST_SECONDS))
        if self.T_external_camera is not None and frame.T_odom_camera is not None:
            step = se3.inverse(self.T_external_camera) @ frame.T_odom_camera
        if self.R_gyro_camera is not None and frame.R_gyro_camera is not None:
            step[:3, :3] = self.R_gyro_camera.T @ frame.R_gyro_camera
        return se3.orthonormalized(self.T_odom_camera @ step)

    def velocity_to(self, stamp: float, T_odom_camera: np.ndarray) -> np.ndarray:
        # Some drivers stamp on arrival, so two frames can be far closer in stamp than in time.
        seconds = max(stamp - self.stamp, 0.005)
        return se3.log(se3.inverse(self.T_odom_camera) @ T_odom_camera) / seconds
