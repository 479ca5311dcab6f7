"""What one keyframe knows of the grid.

The height band is cut into layers, and a cell holds one bit for each. A ray that passes over a low
box therefore clears the layers above it, and not the box.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import model_validator

from cbknn_slam_core.config import Section, setting
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

_FAR = np.float32(1e9)
_LAYERS = 16
_LAYER_BITS = (1 << np.arange(_LAYERS)).astype(np.uint16)


class GridConfig(Section):
    resolution: float = setting(0.05, "The side of a cell, in metres.", 0.02, 1.0)
    min_height: float = setting(0.08, "Lower things are floor, in metres above it.", 0.01, 5.0)
    max_height: float = setting(1.5, "The robot passes under higher things, in metres.", 0.05, 10.0)
    max_range: float = setting(4.0, "Farther depth neither marks nor clears, in metres.", 0.5, 10.0)

    @model_validator(mode="after")
    def _ordered(self) -> "GridConfig":
        if self.min_height >= self.max_height:
            raise ValueError("grid.min_height must be less than grid.max_height")
        return self


@dataclass(frozen=True)
class Patch:
    """A rectangle of cells. Rows run along y, and columns along x."""

    corner: np.ndarray
    """The x and y index of its first cell; cell (0, 0) starts at the map's origin."""
    occupied: np.ndarray
    """Layer bits where the keyframe saw a surface."""
    clear: np.ndarray
    """Layer bits that its rays passed through."""
    floor: np.ndarray
    """Whether it saw the floor."""

    def marks(self, points: np.ndarray, config: GridConfig, least: int = 1) -> np.ndarray:
        """Layer bits in this patch that hold at least so many of the points (N, 3)."""
        return _layer_bits(points, self.corner, self.occupied.shape, config, least)


def observe(
    depth: np.ndarray, camera: Camera, T_floor_camera: np.ndarray, config: GridConfig
) -> Patch:
    """`T_floor_camera` gives the map's x and y, and the height above the floor."""
    rows, columns = np.nonzero(depth > 0)
    z = depth[rows, columns]
    ends = camera.backproject(columns, rows, np.minimum(z, config.max_range))
    ends = se3.transform(T_floor_camera, ends)
    reach = _cells(np.vstack([ends, T_floor_camera[:3, 3]]), config)
    corner = reach.min(axis=0)
    width, height = reach.max(axis=0) - corner + 1
    surface = ends[z <= config.max_range]

    floor = np.zeros((height, width), bool)
    x, y = (_cells(surface[np.abs(surface[:, 2]) < config.min_height], config) - corner).T
    floor[y, x] = True
    occupied = _layer_bits(surface, corner, floor.shape, config)
    clear = _seen_through(depth, camera, T_floor_camera, corner, floor.shape, config)
    return Patch(corner, occupied, clear & ~occupied, floor)


def _cells(points: np.ndarray, config: GridConfig) -> np.ndarray:
    return np.floor(points[:, :2] / config.resolution).astype(int)


def _layer_bits(
    points: np.ndarray,
    corner: np.ndarray,
    shape: tuple[int, ...],
    config: GridConfig,
    least: int = 1,
) -> np.ndarray:
    x, y = (_cells(points, config) - corner).T
    share = (points[:, 2] - config.min_height) / (config.max_height - config.min_height)
    kept = (share >= 0) & (share < 1) & (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    voxels = (y[kept] * shape[1] + x[kept]) * _LAYERS + (share[kept] * _LAYERS).astype(int)
    counts = np.bincount(voxels, minlength=shape[0] * shape[1] * _LAYERS)
    return (counts.reshape(*shape, _LAYERS) >= least) @ _LAYER_BITS


def _seen_through(
    depth: np.ndarray,
    camera: Camera,
    T_floor_camera: np.ndarray,
    corner: np.ndarray,
    shape: tuple[int, ...],
    config: GridConfig,
) -> np.ndarray:
    """Layer bits whose bottom and top both lie well in front of the measured depth."""
    x = (corner[0] + 0.5 + np.arange(shape[1])) * config.resolution
    y = (corner[1] + 0.5 + np.arange(shape[0])) * config.resolution
    heights = np.linspace(config.min_height, config.max_height, _LAYERS + 1)
    A = np.linalg.inv(T_floor_camera)[:3]
    columns = x[None, :, None] * A[:, 0] + y[:, None, None] * A[:, 1] + A[:, 3]
    points = columns.astype(np.float32) + (heights[:, None, None, None] * A[:, 2]).astype(
        np.float32
    )
    u, v, inside = camera.project(points)
    z = points[..., 2][inside]
    # The nearest of the neighbouring pixels, so that a ray beside an edge does not eat into it.
    nearest = cv2.erode(np.where(depth > 0, depth, _FAR), np.ones((3, 3), np.uint8))
    nearest[nearest == _FAR] = 0
    measured = nearest[(v[inside] + 0.5).astype(int), (u[inside] + 0.5).astype(int)]
    passed = np.zeros_like(inside)
    passed[inside] = (z < config.max_range) & (z + config.resolution + 0.01 * z**2 < measured)
    return np.bitwise_or.reduce((passed[:-1] & passed[1:]) * _LAYER_BITS[:, None, None], axis=0)
