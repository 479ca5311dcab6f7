"""The nearest obstacle or drop at each bearing, from one depth image and the mount alone."""

import numpy as np

from cbknn_slam_core.alignment.pyramid import MASKED
from cbknn_slam_core.config import Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.clearance import FloorUnderBase
from cbknn_slam_core.geometry.floor import floor_frame, subsampled
from cbknn_slam_core.navigation.obstacles import Obstacles
from cbknn_slam_core.navigation.thresholds import (
    BEAMS,
    FLOOR_PERIOD,
    LEAST_RETURNS,
    SCAN_HEIGHT,
    VIEW_WIDTH,
)

ANGLE_STEP = 2 * np.pi / BEAMS
_SPARSE = 7
"""To tell which bearings have depth, every so many pixels do. A prime meets every column."""


class Scanner:
    """A level scanner over the place where the camera is mounted, with the base's axes. Its beams
    go all the way round from -π, so that a camera may face any way, or pan."""

    def __init__(self, T_base_camera: np.ndarray) -> None:
        self.T_base_scan = se3.compose(np.eye(3), np.r_[T_base_camera[:2, 3], SCAN_HEIGHT])
        self._floor, self._frames = FloorUnderBase(), 0

    def floor(self, T_base_camera: np.ndarray) -> np.ndarray:
        """The plane that the robot stands on, in the camera's frame."""
        return self._floor.plane(T_base_camera)

    def ranges(
        self, depth: np.ndarray, camera: Camera, T_base_camera: np.ndarray, config: Config
    ) -> np.ndarray:
        """(BEAMS,) metres. As in REP 117, +inf is clear to `grid.max_range`, and NaN is unseen."""
        depth, camera = subsampled(depth, camera, VIEW_WIDTH)
        depth[(depth > 0) & (depth < config.depth.min)] = MASKED
        if self._frames % FLOOR_PERIOD == 0:
            self._floor.observe(depth, camera, T_base_camera)
        self._frames += 1
        T_floor_camera = floor_frame(self.floor(T_base_camera))
        obstacles = Obstacles.of(depth, camera, T_floor_camera, config.grid)
        T_scan_floor = se3.inverse(self.T_base_scan) @ T_base_camera @ se3.inverse(T_floor_camera)
        T_scan_floor = T_scan_floor[:2].astype(np.float32)

        ranges = np.full(BEAMS, np.nan, np.float32)
        seen, _ = _polar(T_scan_floor, obstacles.sight.returns(_SPARSE))
        ranges[np.bincount(seen, minlength=BEAMS) * _SPARSE >= LEAST_RETURNS] = np.inf
        beams, distances = _polar(
            T_scan_floor, np.hstack([obstacles.standing[:2], obstacles.edges[:2]])
        )
        nearest = np.full(BEAMS, np.inf, np.float32)
        np.minimum.at(nearest, beams, distances)
        return np.where(nearest < config.grid.max_range, nearest, ranges)


def _polar(T_scan_floor: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y = T_scan_floor[:, :2] @ points[:2] + T_scan_floor[:, 3:]
    beams = ((np.arctan2(y, x) + np.pi) / ANGLE_STEP + 0.5).astype(int)
    return np.where(beams == BEAMS, 0, beams), np.sqrt(x * x + y * y)
