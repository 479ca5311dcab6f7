"""What an IMU adds: the direction of gravity, and the rotation between frames.

Samples are rows (N, 7) in time order: seconds, angular rate in rad/s, and acceleration in m/s²,
which points up at rest (REP 145). A quantity that the IMU does not measure is NaN.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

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
        samples = _covering(samples, start, stamp)
        if stamp < start or len(samples) == 0:
            return ImuReading()
        times = samples[:, 0]
        knots = np.r_[start, times[(times > start) & (times < stamp)], stamp]
        spans = np.diff(knots)
        values = np.stack([np.interp(knots[1:] - spans / 2, times, x) for x in samples.T[1:]], 1)
        turns = values[:, :3] * spans[:, None]
        acceleration = np.average(values[:, 3:], axis=0, weights=spans + 1e-12)
        # The bound also leaves out NaN.
        has_gyro, has_accelerometer = ((np.abs(x) < 1e6).all() for x in (turns, acceleration))
        if has_gyro:
            steps = se3.exp(np.c_[np.zeros_like(turns), turns])
            self._attitude = se3.orthonormalized(reduce(np.matmul, steps, self._attitude))
        return ImuReading(
            self._attitude[:3, :3] if has_gyro else None,
            acceleration if has_accelerometer else None,
        )


def up_direction(samples: np.ndarray, stamp: float) -> np.ndarray | None:
    """The mean acceleration just before `stamp`, if it can be gravity alone."""
    times = samples[:, 0]
    near = samples[(times >= stamp - GRAVITY_WINDOW) & (times <= stamp + MAX_GAP), 4:]
    if len(near) == 0:
        return None
    mean = near.mean(axis=0)
    return mean if abs(np.linalg.norm(mean) - GRAVITY) < 0.15 * GRAVITY else None


def _covering(samples: np.ndarray, start: float, end: float) -> np.ndarray:
    """Those within the span and next to it; none if they leave a gap."""
    times = samples[:, 0]
    first, last = np.searchsorted(times, start, "right"), np.searchsorted(times, end)
    near = samples[max(first - 1, 0) : last + 1]
    gaps = np.diff(np.r_[start, near[:, 0], end])
    return near if len(near) and gaps.max() <= MAX_GAP else near[:0]
