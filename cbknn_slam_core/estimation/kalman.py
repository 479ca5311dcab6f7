"""Gaussian beliefs and linearised measurements."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.errors import InputError


@dataclass(frozen=True)
class Measurement:
    """Says that `jacobian @ state` is `value`, give or take `covariance`."""

    jacobian: np.ndarray
    value: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class Belief:
    mean: np.ndarray
    covariance: np.ndarray

    def covariance_of(self, jacobian: np.ndarray) -> np.ndarray:
        """That of `jacobian @ state`."""
        return native.transformed_covariance(jacobian, self.covariance)

    def given(self, measurement: Measurement) -> tuple["Belief", float]:
        """The Kalman update, and the innovation's squared Mahalanobis distance."""
        mean, covariance, distance = native.kalman_update(
            self.mean,
            self.covariance,
            measurement.jacobian,
            measurement.value,
            measurement.covariance,
        )
        return Belief(mean, covariance), distance


def diagonal(position: float, angle: float) -> np.ndarray:
    """The (6, 6) covariance of a twist with these deviations."""
    return np.diag([position**2] * 3 + [angle**2] * 3)


def checked_covariance(covariance: np.ndarray) -> np.ndarray:
    """One that came from outside. No pose from there is taken to be exact."""
    matrix = np.array(covariance, dtype=float)
    if matrix.shape != (6, 6) or not (np.abs(matrix) < 1e12).all():
        raise InputError("a covariance must be a 6x6 matrix of finite numbers under 1e12")
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (vectors * values.clip(0.02**2, 1e4)) @ vectors.T
