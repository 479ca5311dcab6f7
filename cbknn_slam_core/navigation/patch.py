"""What one depth image knows of the grid, in a frame of its own, so that a loop only moves it.

The height band is cut into layers, and a cell holds one bit for each. A ray that passes over a low
box therefore clears the layers above it, and not the box.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.navigation.obstacles import AT_BORDER, IN_TRENCH, Obstacles
from cbknn_slam_core.navigation.thresholds import CONFIRMING_REACH, LEAST_HOLE

_BAND: int = native.GRID_LAYERS
FLOOR_BIT = 1 << _BAND
"""Stands for the floor: it was measured or, in a mark, it ends there. The lower bits are layers."""
_IN_RANGE, _IN_TRENCH = 1, 2
"""The flags of a mark, as in csrc/grid/tally.h."""
_BITS = (1 << np.arange(_BAND)).astype(np.uint16)


@dataclass(frozen=True)
class Patch:
    """Lengths are in cells. Rows run along y, and columns along x."""

    corner: np.ndarray
    """The x and y index of the first cell of `columns`. Cell (0, 0) starts at the origin."""
    columns: np.ndarray
    """(H, W, 2): the bits that were clear, and that were hidden. See csrc/grid/columns.h."""
    marks: np.ndarray
    """(N, 2): where there are surfaces, and where the floor ends."""
    layers: np.ndarray
    """(N, 2): their bits, and their flags."""


def observe(
    depth: np.ndarray,
    camera: Camera,
    T_floor_camera: np.ndarray,
    config: GridConfig,
    tolerance: float,
) -> Patch:
    """In the floor's frame. `tolerance` is how far the real floor may be from that frame's."""
    obstacles = Obstacles.of(depth, camera, T_floor_camera, config, tolerance, CONFIRMING_REACH)
    edges = obstacles.edges.compress(obstacles.edges[2] != AT_BORDER, axis=1)
    reach = np.hstack([obstacles.sight.returns(1)[:2], obstacles.standing[:2], edges[:2]])
    corner = np.floor(reach.min(axis=1, initial=0) / config.resolution).astype(int) - 1
    size = np.floor(reach.max(axis=1, initial=0) / config.resolution).astype(int) - corner + 2
    marks, layers = _marks(obstacles.standing, corner, size[0], config)
    flags = _IN_RANGE | _IN_TRENCH * (edges[2] == IN_TRENCH)
    return Patch(
        corner,
        obstacles.sight.columns(_holes(depth), corner.tolist(), size.tolist()),
        np.vstack([marks, edges[:2].T / config.resolution]),
        np.vstack([layers, np.c_[np.full_like(flags, FLOOR_BIT), flags].astype(np.uint16)]),
    )


def _holes(depth: np.ndarray) -> np.ndarray:
    """The pixels without depth, less the specks."""
    empty = depth == 0
    labels = cv2.connectedComponents(empty.view(np.uint8))[1]
    return empty & (np.bincount(labels.ravel()) >= LEAST_HOLE)[labels]


def _marks(
    points: np.ndarray, corner: np.ndarray, width: int, config: GridConfig
) -> tuple[np.ndarray, np.ndarray]:
    """One for each quarter of a cell, so that a wall has no gaps when it is turned."""
    places = points[:2] / config.resolution
    x, y = (2 * (places - corner[:, None])).astype(int)
    quarters = y * 2 * width + x
    counts = np.bincount(quarters)
    owners = (np.cumsum(counts > 0) - 1)[quarters]
    counts = counts[counts > 0]
    share = (points[2] - config.min_height) / (config.max_height - config.min_height)
    present = np.zeros((len(counts), _BAND), np.float32)
    present[owners, (share * _BAND).astype(int).clip(0, _BAND - 1)] = 1
    centres = np.stack([np.bincount(owners, row) / counts for row in places], 1)
    layers = present @ _BITS.astype(np.float32), np.bincount(owners, points[3]) > 0
    return centres.astype(np.float32), np.column_stack(layers).astype(np.uint16)
