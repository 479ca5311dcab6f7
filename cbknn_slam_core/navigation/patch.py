"""What one depth image knows of the grid, in a frame of its own, so that a loop only moves it.

The height band is cut into layers, and a cell holds one bit for each. A ray that passes over a low
box therefore clears the layers above it, and not the box.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.navigation.obstacles import FloorHeights, Obstacles
from cbknn_slam_core.navigation.thresholds import CLEARING_MARGIN, LAYERS

FLOOR_BIT = 1 << (LAYERS - 1)
"""Of `clear`: the floor itself was seen. The bits under it are the layers of the band."""
_BAND = LAYERS - 1
_BITS = (1 << np.arange(_BAND)).astype(np.uint16)
_FAR = np.float32(1e9)
_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@dataclass(frozen=True)
class Patch:
    """Lengths are in cells. Rows run along y, and columns along x."""

    corner: np.ndarray
    """The x and y index of the first cell of `clear`; cell (0, 0) starts at the frame's origin."""
    clear: np.ndarray
    """Layer bits that rays passed through."""
    marks: np.ndarray
    """(N, 2): where there are surfaces."""
    layers: np.ndarray
    """(N,): their layer bits."""

    def moved(self, T_new_old: np.ndarray) -> "Patch":
        """In another frame, by a motion (2, 3) in the plane."""
        R, t = T_new_old[:, :2], T_new_old[:, 2]
        outline = (self.corner + _CORNERS * self.clear.shape[::-1]) @ R.T + t
        corner = np.floor(outline.min(0)).astype(int)
        size = np.floor(outline.max(0)).astype(int) - corner + 1
        affine = np.column_stack([R, R @ (self.corner + 0.5) + t - corner - 0.5])
        clear = cv2.warpAffine(self.clear, affine, size.tolist(), flags=cv2.INTER_NEAREST)
        return Patch(corner, clear, self.marks @ R.T + t, self.layers)

    def occupied(self) -> np.ndarray:
        """The marks' layer bits, in the shape of `clear`."""
        bits = np.zeros_like(self.clear)
        x, y = (self.marks - self.corner).astype(int).T
        np.bitwise_or.at(bits, (y, x), self.layers)
        return bits


def observe(
    depth: np.ndarray,
    camera: Camera,
    T_floor_camera: np.ndarray,
    config: GridConfig,
    tolerance: float,
) -> Patch:
    """In the floor's frame. `tolerance` is how far the real floor may be from that frame's."""
    obstacles = Obstacles.of(depth, camera, T_floor_camera, config, tolerance)
    reach = np.hstack([obstacles.returns[:2], obstacles.standing[:2]]) / config.resolution
    corner = np.floor(reach.min(axis=1, initial=0)).astype(int) - 1
    size = np.floor(reach.max(axis=1, initial=0)).astype(int) - corner + 2
    x, y = ((corner[n] + 0.5 + np.arange(size[n])) * config.resolution for n in (0, 1))
    clear = _seen_through(
        depth,
        camera,
        T_floor_camera,
        np.array(np.meshgrid(x, y), np.float32),
        obstacles.floor,
        config,
    )
    floor = obstacles.returns[:2].compress(obstacles.on_floor, axis=1) / config.resolution
    columns, rows = (floor - corner[:, None]).astype(int)
    clear[rows, columns] |= np.uint16(FLOOR_BIT)
    return Patch(corner, clear, *_marks(obstacles.standing, corner, size[0], config))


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
    return centres.astype(np.float32), (present @ _BITS.astype(np.float32)).astype(np.uint16)


def _seen_through(
    depth: np.ndarray,
    camera: Camera,
    T_floor_camera: np.ndarray,
    places: np.ndarray,
    floor: FloorHeights,
    config: GridConfig,
) -> np.ndarray:
    """At the places (2, H, W), the layer bits whose bottom and top lie well before the depth."""
    # The nearest of the neighbouring pixels, so that a ray beside an edge does not eat into it.
    nearest = cv2.erode(np.where(depth > 0, depth, _FAR), np.ones((3, 3), np.uint8))
    nearest[nearest == _FAR] = 0
    near = np.minimum(nearest, config.max_range)
    free = np.minimum(nearest - config.resolution - CLEARING_MARGIN * near**2, config.max_range)

    P = (camera.matrix @ se3.inverse(T_floor_camera)[:3]).astype(np.float32)
    feet = cv2.transform(cv2.merge([*places, floor.at(*places)]), P).transpose(2, 0, 1).copy()
    passed = []
    for height in np.linspace(config.min_height, config.max_height, _BAND + 1, dtype=np.float32):
        u, v, z = feet + height * P[:, 2, None, None]
        ahead = np.maximum(z, 1e-3)
        passed.append((cv2.remap(free, u / ahead, v / ahead, cv2.INTER_NEAREST) > z) & (z > 0))
    ends = np.array(passed)
    return np.bitwise_or.reduce((ends[:-1] & ends[1:]) * _BITS[:, None, None], axis=0)
