"""Degeneracy analysis: which directions of a pose an alignment measures, and how well."""

from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.alignment import thresholds
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import native


@dataclass(frozen=True)
class Observability:
    """The alignment measures `rows @ x`, for the pose's error x as a twist in the camera frame."""

    rows: np.ndarray
    """(k, 6)."""
    row_covariance: np.ndarray
    """(k, k)."""
    directions: np.ndarray
    """(6, k): the twist that changes each row alone, by one."""
    free: np.ndarray
    """(6, 6 - k) the other directions, each about a metre of apparent motion long."""

    @classmethod
    def none(cls) -> "Observability":
        return cls(np.zeros((0, 6)), np.zeros((0, 0)), np.zeros((6, 0)), np.eye(6))

    @classmethod
    def of(
        cls, information: np.ndarray, noise: np.ndarray, scatter: np.ndarray, depth: float
    ) -> "Observability":
        """From J'WJ, the part of it that is sensor noise, and the scatter of the residuals' pulls;
        see csrc/estimation.h."""
        fields = native.observability(
            information,
            noise,
            scatter,
            depth,
            thresholds.SYSTEMATIC_SHARE,
            thresholds.CORRELATED_PIXELS,
            thresholds.MIN_SIGNAL_SHARE,
            thresholds.LEAST_SCATTER,
        )
        return cls(*fields)

    @property
    def complete(self) -> bool:
        return len(self.rows) == 6

    @cached_property
    def keep(self) -> np.ndarray:
        """(6, 6) projects a twist onto the measured directions."""
        return self.directions @ self.rows

    def rows_beside(self, covariance: np.ndarray) -> np.ndarray:
        """The rows to fuse with a pose that has this (6, 6) covariance.

        Noise turns the free directions a little from one alignment to the next. If the pose is
        unsure along nearly the same ones, the rows must leave those free too: else a blank wall,
        seen often enough, would seem to fix the position along it."""
        if self.complete:
            return self.rows
        free = np.linalg.qr(self.free)[0]
        pulled = covariance @ free
        unsure = pulled @ np.linalg.inv(free.T @ pulled + 1e-12 * np.eye(free.shape[1]))
        near = np.linalg.norm(unsure - free, axis=0) < 3 * thresholds.FREE_WOBBLE
        return self.rows - self.rows @ (unsure * near) @ free.T

    def made_at(self, covariance: np.ndarray) -> "Observability":
        """For an alignment that began at a pose with this (6, 6) covariance. The farther off that
        may be along a free direction, the less the measured ones are worth."""
        if self.complete:
            return self
        free = np.eye(6) - self.keep
        slack = self.rows @ wobble(free @ covariance @ free.T) @ self.rows.T
        return replace(self, row_covariance=self.row_covariance + slack)

    @property
    def covariance(self) -> np.ndarray:
        """(6, 6), with a large deviation along each free direction."""
        free = thresholds.UNOBSERVED_DEVIATION**2 * self.free @ self.free.T
        return self.directions @ self.row_covariance @ self.directions.T + free


def wobble(covariance: np.ndarray) -> np.ndarray:
    """What a pose's (6, 6) covariance lacks because its long axis is itself uncertain.

    If a metre of doubt along a wall tilted by a thousandth, and had no thickness, a millimetre in
    the floor's height would move the pose by that whole metre."""
    return np.diag([thresholds.FREE_WOBBLE**2 * covariance[:3, :3].trace()] * 3 + [0.0] * 3)
