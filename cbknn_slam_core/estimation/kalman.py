"""Gaussian beliefs and linearised measurements."""

from collections.abc import Sequence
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

    @classmethod
    def stacked(cls, parts: Sequence["Measurement"]) -> "Measurement":
        """Of those whose covariances are diagonal."""
        return cls(
            np.concatenate([each.jacobian for each in parts]),
            np.concatenate([each.value for each in parts]),
            np.diag(np.concatenate([each.covariance.diagonal() for each in parts])),
        )

    def whitened(self) -> tuple[np.ndarray, np.ndarray]:
        """The jacobian and the value for unit noise, if the covariance is diagonal."""
        weights = self.covariance.diagonal() ** -0.5
        return self.jacobian * weights[:, None], self.value * weights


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

    def distance(self, measurement: Measurement) -> float:
        return self.given(measurement)[1]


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
