"""The floor in one depth image, ramps included, given a plane that it should be near.

A plane is (4,) in the camera's frame: its product with (x, y, z, 1) is the height above it.
"""

from dataclasses import dataclass
from importlib import import_module

import cv2
import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

MAX_SLOPE = 0.18
"""Ten degrees: twice a wheelchair ramp's, which leaves room for a robot that rocks."""
LEVEL_TOLERANCE = 0.04
"""Metres from its plane within which a flat surface is the floor."""
INVERSE_DEPTH_NOISE = 0.005
"""A stereo camera's deviation at one metre; it grows with the square of the depth."""
_OVERHANG = 0.3
"""Metres from the camera at which a slope may begin, and still be under the wheels."""
_WIDTH = 80
_MAX_DEPTH = 5.0
_native = import_module("cbknn_slam_core._native")


def subsampled(depth: np.ndarray, camera: Camera, width: int) -> tuple[np.ndarray, Camera]:
    """Every n-th pixel, for about the pixels of a 4:3 image so wide. Unknown depth is zero,
    and masked depth stays negative."""
    n = max(1, round((depth.size / (0.75 * width**2)) ** 0.5))
    kept = depth[n // 2 :: n, n // 2 :: n].astype(np.float32)
    cx, cy = ((centre - n // 2) / n for centre in (camera.cx, camera.cy))
    small = Camera(camera.fx / n, camera.fy / n, cx, cy, kept.shape[1], kept.shape[0])
    kept[~np.isfinite(kept)] = 0
    return kept, small


def floor_frame(plane: np.ndarray) -> np.ndarray:
    """T_floor_camera, for the frame on the plane under the camera: x the way it faces, z up."""
    up = plane[:3]
    ahead = np.eye(3)[2] if abs(up[2]) < 0.95 else -np.eye(3)[1]
    ahead = (ahead - up * (up @ ahead)) / np.sqrt(1 - (up @ ahead) ** 2)
    return se3.compose(np.array([ahead, se3.skew(up) @ ahead, up]), np.array([0, 0, plane[3]]))


def lifting(camera: Camera, T_floor_camera: np.ndarray) -> np.ndarray:
    """The (3, 4) matrix that takes a pixel's (uz, vz, z, 1) to the floor's frame."""
    P = T_floor_camera[:3] / (camera.fx, camera.fy, 1, 1)
    P[:, 2] -= P[:, :2] @ (camera.cx, camera.cy)
    return P


@dataclass(frozen=True)
class Surfaces:
    """The connected stretches of an image that wheels could roll on, in the floor's frame."""

    points: np.ndarray
    """(N, 3)."""
    labels: np.ndarray
    """(N,): each point's surface."""
    sizes: np.ndarray
    centres: np.ndarray
    slopes: np.ndarray
    """(surfaces, 2): the rise along x and y. A small surface counts as level."""

    @classmethod
    def of(cls, depth: np.ndarray, camera: Camera, T_floor_camera: np.ndarray) -> "Surfaces":
        depth, camera = subsampled(depth, camera, _WIDTH)
        points, flat = _native.flat_pixels(
            depth, lifting(camera, T_floor_camera), _MAX_DEPTH, MAX_SLOPE, INVERSE_DEPTH_NOISE
        )
        count, labels = cv2.connectedComponents(flat.view(np.uint8), connectivity=4)
        kept = np.flatnonzero(flat)
        points, labels = points.reshape(-1, 3).take(kept, axis=0), labels.take(kept)
        return cls(points, labels - 1, *_native.fit_planes(points, labels, count - 1))

    @property
    def heights_under_camera(self) -> np.ndarray:
        """Where each surface's plane passes."""
        return self.centres[:, 2] - (self.slopes * self.centres[:, :2]).sum(1)

    def floor(self, tolerance: float = LEVEL_TOLERANCE) -> np.ndarray:
        """The points (N, 3) of the surfaces that the robot can reach without a step: those that
        touch its plane, or that slope toward it and meet it before they come into view."""
        count, here = len(self.sizes), self.centres[:, 2]
        touching = np.bincount(self.labels, np.abs(self.points[:, 2]) < tolerance, count)
        there = self.heights_under_camera
        meeting = (here * there < 0) | (
            np.abs(there) < tolerance / 2 + _OVERHANG * np.hypot(*self.slopes.T)
        )
        reached = (touching > np.minimum(self.sizes / 4, 20)) | meeting
        if reached.any():
            main = np.argmax(self.sizes * reached)
            beside = here - there[main] - self.centres[:, :2] @ self.slopes[main]
            reached |= np.abs(beside) < LEVEL_TOLERANCE / 2
        return self.points.compress(reached.take(self.labels), axis=0)
