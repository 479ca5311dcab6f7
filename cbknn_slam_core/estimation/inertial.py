"""What an IMU adds: the direction of gravity, and the rotation between frames."""

import threading
from collections import deque
from typing import NamedTuple

import numpy as np

from cbknn_slam_core.geometry import se3

GRAVITY = 9.81
_MAX_GAP = 0.1
"""Seconds without a sample that still count as continuous."""
_GRAVITY_WINDOW = 0.5
_KEPT_SAMPLES = 2000


class _Sample(NamedTuple):
    stamp: float
    rate: tuple[float, float, float]
    acceleration: tuple[float, float, float]


class Inertial:
    """Recent samples, in the IMU's frame. One thread may add while another asks."""

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=_KEPT_SAMPLES)
        self._lock = threading.Lock()
        self._attitude = np.eye(4)
        self._attitude_stamp: float | None = None

    def add(
        self,
        stamp: float,
        rate: tuple[float, float, float],
        acceleration: tuple[float, float, float],
    ) -> None:
        """Angular rate in rad/s; acceleration in m/s², pointing up at rest (REP 145)."""
        with self._lock:
            if self._samples and stamp < self._samples[-1].stamp - _MAX_GAP:
                self._samples.clear()
            if not self._samples or stamp > self._samples[-1].stamp:
                self._samples.append(_Sample(stamp, rate, acceleration))

    def up(self, stamp: float) -> np.ndarray | None:
        """The mean acceleration just before `stamp`, if it can be gravity alone."""
        samples = self._between(stamp - _GRAVITY_WINDOW, stamp + _MAX_GAP)
        if not samples:
            return None
        mean = np.mean([sample.acceleration for sample in samples], axis=0)
        return mean if abs(np.linalg.norm(mean) - GRAVITY) < 0.15 * GRAVITY else None

    def attitude(self, stamp: float) -> np.ndarray | None:
        """(3, 3), integrated up to `stamp`. None if samples are missing since the last call."""
        start, self._attitude_stamp = self._attitude_stamp, stamp
        start = stamp if start is None else start
        samples = self._between(start - _MAX_GAP, stamp + _MAX_GAP)
        if not samples or stamp < start:
            return None
        stamps = np.array([sample.stamp for sample in samples])
        rates = np.array([sample.rate for sample in samples])
        knots = np.r_[start, stamps[(stamps > start) & (stamps < stamp)], stamp]
        if np.diff(knots).max() > _MAX_GAP or not np.isfinite(rates).all():
            return None
        middles = (knots[:-1] + knots[1:]) / 2
        turns = np.stack([np.interp(middles, stamps, axis) * np.diff(knots) for axis in rates.T], 1)
        for step in se3.exp(np.c_[np.zeros_like(turns), turns]):
            self._attitude = self._attitude @ step
        self._attitude = se3.orthonormalized(self._attitude)
        return self._attitude[:3, :3]

    def _between(self, start: float, end: float) -> list[_Sample]:
        with self._lock:
            return [sample for sample in self._samples if start <= sample.stamp <= end]
