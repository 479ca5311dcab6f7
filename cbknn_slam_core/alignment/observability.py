"""Degeneracy analysis: which directions of a pose an alignment measures, and how well."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment import thresholds
from cbknn_slam_core.backend.caching import cached_property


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
        """From J'WJ, the part of it that is sensor noise, and the scatter of the residuals' pulls.

        The generalised eigenvalues of signal against total are each direction's share of real
        shape and texture. The covariance is the sandwich estimator's, over the signal alone.
        """
        # A turn moves the scene by its angle times its depth, which makes the units comparable.
        scale = np.array([1, 1, 1, 1 / depth, 1 / depth, 1 / depth])
        values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
        floor = thresholds.SYSTEMATIC_SHARE * values[-1] + thresholds.CORRELATED_PIXELS
        whitening = scale[:, None] * vectors / np.sqrt(values.clip(0) + abs(floor))
        shares, turn = np.linalg.eigh(whitening.T @ (information - noise) @ whitening)
        directions, firm = whitening @ turn, shares > thresholds.MIN_SIGNAL_SHARE
        rows, shares = np.linalg.inv(directions)[firm], shares[firm].clip(max=1)
        measured, free = directions[:, firm], directions[:, ~firm]
        pulls = measured.T @ scatter @ measured + thresholds.LEAST_SCATTER * np.eye(len(rows))
        covariance = thresholds.CORRELATED_PIXELS * pulls / np.outer(shares, shares)
        return cls(rows, covariance, measured, free / np.linalg.norm(free / scale[:, None], axis=0))

    @property
    def complete(self) -> bool:
        return len(self.rows) == 6

    @cached_property
    def keep(self) -> np.ndarray:
        """(6, 6) projects a twist onto the measured directions."""
        return self.directions @ self.rows

    @property
    def covariance(self) -> np.ndarray:
        """(6, 6), with a large deviation along each free direction."""
        free = thresholds.UNOBSERVED_DEVIATION**2 * self.free @ self.free.T
        return self.directions @ self.row_covariance @ self.directions.T + free
