"""What an IMU adds: the direction of gravity, and the rotation between frames.

Samples are rows (N, 7) in time order: seconds, angular rate in rad/s, and acceleration in m/s²,
which points up at rest (REP 145). A quantity that the IMU does not measure is NaN.
"""

from typing import NamedTuple

import numpy as np

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.geometry import se3

GRAVITY = 9.81
MAX_GAP = 0.12
"""Seconds without a sample that still count as continuous."""
GRAVITY_WINDOW = 0.5


class ImuReading(NamedTuple):
    attitude: np.ndarray | None = None
    """(3, 3), integrated from the raw rates."""
    acceleration: np.ndarray | None = None
    """(3,) the mean since the reading before."""

    def turned(self, R_imu_camera: np.ndarray) -> "ImuReading":
        """The same, for a camera with other axes than the IMU's."""
        return ImuReading(
            None if self.attitude is None else self.attitude @ R_imu_camera,
            None if self.acceleration is None else self.acceleration @ R_imu_camera,
        )


class ImuIntegrator:
    """Turns samples into one reading a frame. Where samples are missing, it is empty."""

    def __init__(self) -> None:
        self._attitude = np.eye(4)
        self._stamp: float | None = None

    def advance(self, samples: np.ndarray, stamp: float) -> ImuReading:
        start, self._stamp = stamp if self._stamp is None else self._stamp, stamp
        turn, acceleration = native.integrate_imu(samples, start, stamp, MAX_GAP)
        if turn is None:
            return ImuReading(None, acceleration)
        self._attitude = se3.orthonormalized(self._attitude @ turn)
        return ImuReading(self._attitude[:3, :3], acceleration)


def up_direction(samples: np.ndarray, stamp: float) -> np.ndarray | None:
    """The mean acceleration just before `stamp`, if it can be gravity alone."""
    times = samples[:, 0]
    near = samples[(times >= stamp - GRAVITY_WINDOW) & (times <= stamp + MAX_GAP), 4:]
    if len(near) == 0:
        return None
    mean = near.mean(axis=0)
    return mean if abs(np.linalg.norm(mean) - GRAVITY) < 0.15 * GRAVITY else None
