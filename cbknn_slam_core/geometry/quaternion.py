"""Rotations as quaternions (..., 4), in the order x, y, z, w.

SciPy has these too, but its import takes longer than a hundred frames do.
"""

import numpy as np

from cbknn_slam_core.geometry import se3


def of_pose(T: np.ndarray) -> np.ndarray:
    """Of unit length, with w not negative."""
    turn = se3.log(T)[..., 3:]
    half = np.linalg.norm(turn, axis=-1, keepdims=True) / 2
    return np.concatenate([turn * np.sinc(half / np.pi) / 2, np.cos(half)], axis=-1)


def to_matrix(quaternion: np.ndarray) -> np.ndarray:
    """(..., 3, 3), from any length but zero."""
    unit = quaternion / np.linalg.norm(quaternion, axis=-1, keepdims=True)
    K = se3.skew(unit[..., :3])
    return np.eye(3) + 2 * (unit[..., 3, None, None] * K + K @ K)
