"""What stands on the floor in one depth image. The grid and the scan both start here."""

from dataclasses import dataclass
from importlib import import_module

import cv2
import numpy as np

from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.floor import (
    INVERSE_DEPTH_NOISE,
    LEVEL_TOLERANCE,
    Surfaces,
    lifting,
)
from cbknn_slam_core.navigation.thresholds import BEARING_STEP, FLOOR_CELL, LEAST_SUPPORT

_NEAREST = 0.5
"""Metres. Nearer depth is precise, and stays where it is."""
_WINDOW = np.array([[0.15, 0.4, 0.8, 1, 0.8, 0.4, 0.15]], np.float32)
"""Over steps of one deviation of the noise."""
_native = import_module("cbknn_slam_core._native")


class FloorHeights:
    """The height of the floor at each place: that of the nearest floor in view, or of the robot's.
    Beside a step it is the lower one, so that the side of a ramp is an obstacle."""

    def __init__(self, floor: np.ndarray) -> None:
        floor = np.vstack([floor, np.zeros(3)])
        cells = np.floor(floor[:, :2] / FLOOR_CELL).astype(int)
        x, y = np.ascontiguousarray(cells.T)
        corner = int(x.min()), int(y.min())
        x, y = x - corner[0], y - corner[1]
        width, height = x.max() + 1, y.max() + 1
        counts, sums = (np.bincount(y * width + x, w, width * height) for w in (None, floor[:, 2]))
        unseen = (counts == 0).reshape(height, width).view(np.uint8)
        nearest = cv2.distanceTransformWithLabels(
            unseen, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )[1]
        heights = (sums[counts > 0] / counts[counts > 0]).astype(np.float32)[nearest - 1]
        self.grid = cv2.erode(heights, np.ones((3, 3), np.uint8)), corner, FLOOR_CELL

    def at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _native.floor_heights(x, y, *self.grid)


@dataclass(frozen=True)
class Obstacles:
    """Points are (3, N): x and y in the floor's frame, and the height above the floor nearby."""

    standing: np.ndarray
    """Within the height band and the range."""
    returns: np.ndarray
    """Every pixel with depth; those past the range are drawn in to it."""
    on_floor: np.ndarray
    """Which of the returns are floor."""
    floor: FloorHeights

    @classmethod
    def of(
        cls,
        depth: np.ndarray,
        camera: Camera,
        T_floor_camera: np.ndarray,
        config: GridConfig,
        tolerance: float = LEVEL_TOLERANCE,
    ) -> "Obstacles":
        floor = FloorHeights(Surfaces.of(depth, camera, T_floor_camera).floor(tolerance))
        returns, near = _native.over_floor(
            depth, lifting(camera, T_floor_camera), config.max_range, *floor.grid
        )
        heights = returns[2]
        standing = near & (heights >= config.min_height) & (heights < config.max_height)
        on_floor = near & (np.abs(heights) < LEVEL_TOLERANCE / 2)
        return cls(_sharpened(returns.compress(standing, axis=1)), returns, on_floor, floor)


def _sharpened(points: np.ndarray) -> np.ndarray:
    """Noise smears a far wall along the rays. Mean shift in inverse range, where the noise is the
    same at any distance, gathers each bearing's points again. Stray ones are dropped."""
    if not points.size:
        return points
    ranges = np.sqrt(points[0] ** 2 + points[1] ** 2)
    rows = ((np.arctan2(points[1], points[0]) + np.pi) / BEARING_STEP).astype(int)
    rows -= rows.min()
    inverse = 1 / (INVERSE_DEPTH_NOISE * np.maximum(ranges, _NEAREST))
    shape = rows.max() + 1, int(inverse.max()) + 2

    def bins(values: np.ndarray) -> np.ndarray:
        return rows * shape[1] + (values + 0.5).astype(int)

    def around(weights: np.ndarray | None) -> np.ndarray:
        sums = np.bincount(bins(inverse), weights, shape[0] * shape[1]).astype(np.float32)
        return cv2.filter2D(sums.reshape(shape), -1, _WINDOW, borderType=cv2.BORDER_CONSTANT)

    support = around(None)
    means = around(inverse) / np.maximum(support, 1e-6)
    settled = bins(means.take(bins(inverse)))
    points[:2] *= inverse / means.take(settled)
    support = cv2.boxFilter(support, -1, (1, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return points.compress(support.take(settled) >= LEAST_SUPPORT, axis=1)
