"""Rigid motions as (..., 4, 4) arrays. A twist is (..., 6): translation, then rotation vector."""

from collections.abc import Callable
from importlib import import_module

import numpy as np

from cbknn_slam_core.errors import InputError

_native = import_module("cbknn_slam_core._native")

exp: Callable[[np.ndarray], np.ndarray] = _native.se3_exp
log: Callable[[np.ndarray], np.ndarray] = _native.se3_log
inverse: Callable[[np.ndarray], np.ndarray] = _native.se3_inverse
adjoint: Callable[[np.ndarray], np.ndarray] = _native.se3_adjoint
"""The (..., 6, 6) matrix A with T exp(x) = exp(A x) T."""
skew: Callable[[np.ndarray], np.ndarray] = _native.se3_skew
distance: Callable[[np.ndarray], np.ndarray] = _native.se3_distance
angle: Callable[[np.ndarray], np.ndarray] = _native.se3_angle
orthonormalized: Callable[[np.ndarray], np.ndarray] = _native.se3_orthonormalized
"""Project back onto SE(3), from which a long chain of products drifts by rounding."""


def turn(rotation_vector: np.ndarray) -> np.ndarray:
    """The twist of a rotation alone."""
    twist = np.zeros(6)
    twist[3:] = rotation_vector
    return twist


def compose(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    T = np.zeros((*rotation.shape[:-2], 4, 4))
    T[..., :3, :3], T[..., :3, 3], T[..., 3, 3] = rotation, translation, 1
    return T


def transform(T: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move points (N, 3) by one pose or by each of several."""
    return points @ T[..., :3, :3].swapaxes(-1, -2) + T[..., None, :3, 3]


def moved_covariance(T_a_b: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The (6, 6) covariance of a twist in the frame b, as that of the same twist in a."""
    return _native.transformed_covariance(adjoint(T_a_b), covariance)


def fit(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Kabsch: the least-squares T_target_source of paired points (..., N, 3)."""
    source_mean, target_mean = source.mean(-2, keepdims=True), target.mean(-2, keepdims=True)
    U, _, Vt = np.linalg.svd((target - target_mean).swapaxes(-1, -2) @ (source - source_mean))
    U[..., 2] *= np.sign(np.linalg.det(U @ Vt))[..., None]
    R = U @ Vt
    return compose(R, (target_mean - source_mean @ R.swapaxes(-1, -2))[..., 0, :])


def checked(T: np.ndarray, many: bool = False) -> np.ndarray:
    """A float64 copy of a pose, or of several, that came from outside."""
    poses = np.array(T, dtype=float)
    largest = skewed = np.inf
    if poses.shape[many:] == (4, 4):
        largest, skewed = _native.se3_flaws(poses).reshape(-1, 2).max(0, initial=0).tolist()
    if largest >= 1e9:
        raise InputError("a pose must be a 4x4 matrix of finite numbers under 1e9")
    if skewed > 1e-3:
        raise InputError("a pose's upper left 3x3 must be a rotation")
    return poses


def within(a: np.ndarray, b: np.ndarray, metres: float, radians: float) -> bool:
    """Whether two poses are less than both apart."""
    change = inverse(a) @ b
    return bool(distance(change) < metres and angle(change) < radians)
