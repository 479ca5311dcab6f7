"""Where the floor is. The map's origin is the first pose, which need not lie on it."""

from collections.abc import Iterable

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.levelling import surface_samples

_TOLERANCE = 0.1
"""How far drift may have moved a keyframe's floor from the map's, in metres."""
_MIN_SAMPLES = 60
_MAX_SLOPE = np.radians(20)


def level_points(depth: np.ndarray, camera: Camera, T_world_camera: np.ndarray) -> np.ndarray:
    """World points (N, 3) on surfaces that face up."""
    points, normals = surface_samples(depth, camera)
    facing_up = normals @ T_world_camera[2, :3] > np.cos(_MAX_SLOPE)
    return se3.transform(T_world_camera, points[facing_up])


def lowest_level(points: np.ndarray) -> float | None:
    """The height of the lowest surface that many of the points lie on."""
    z = np.sort(points[:, 2])
    dense = np.flatnonzero(z[_MIN_SAMPLES:] - z[:-_MIN_SAMPLES] < _TOLERANCE / 4)
    if len(dense) == 0:
        return None
    return float(np.median(z[np.abs(z - z[dense[0]]) < _TOLERANCE / 2]))


def floor_height(levels: Iterable[float | None]) -> float | None:
    """The lowest level that keyframes agree on. The few that looked down a stair are outvoted."""
    known = np.sort([level for level in levels if level is not None])
    if len(known) == 0:
        return None
    lowest = known[len(known) // 10]
    return float(np.median(known[np.abs(known - lowest) < _TOLERANCE]))


def straightened(T_world_camera: np.ndarray, points: np.ndarray, floor: float) -> np.ndarray:
    """An affine map from the camera to (x, y, height above the floor that this camera sees).

    One degree of drift lifts a floor 4 m away by 7 cm, which would make it an obstacle.
    """
    T = T_world_camera.copy()
    T[2, 3] -= floor
    heights = points[:, 2] - floor
    design = np.c_[points[:, :2] - T[:2, 3], np.ones(len(points))]
    plane = np.zeros(3)
    for tolerance in _TOLERANCE, _TOLERANCE / 2, _TOLERANCE / 4:
        near = np.abs(heights - design @ plane) < tolerance
        if np.count_nonzero(near) < _MIN_SAMPLES:
            break
        # A small patch of floor fixes the height, but should not tilt the plane.
        stiffness = 0.02 * np.count_nonzero(near) * np.diag([1.0, 1.0, 0.0])
        A = design[near]
        plane = np.linalg.solve(A.T @ A + stiffness, A.T @ heights[near])
    T[2, :3] -= plane[:2] @ T[:2, :3]
    T[2, 3] -= plane[2]
    return T
