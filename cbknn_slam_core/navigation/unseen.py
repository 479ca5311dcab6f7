"""The floor near a robot that it has not seen, and is too near to see on its way there.

Farther unknown cells are no danger, since it sees them as it comes. So a planner may go through
those, and takes these for obstacles.
"""

import cv2
import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.floor import floor_frame, lifting
from cbknn_slam_core.navigation.grid import OCCUPIED, UNKNOWN, Grid
from cbknn_slam_core.navigation.thresholds import (
    BEAMS,
    BLIND_MARGIN,
    LARGEST_BLIND_RADIUS,
    LARGEST_SPECK,
    SURE_RANGE,
)

_BEARINGS = np.linspace(-np.pi, np.pi, BEAMS, endpoint=False)
_BEAMS = np.column_stack([np.cos(_BEARINGS), np.sin(_BEARINGS)])


def blind_radius(camera: Camera, T_base_camera: np.ndarray, floor: np.ndarray) -> float:
    """Metres from the base within which the floor, a plane, is under the view, or too near."""
    T_floor_camera = floor_frame(floor)
    x, y, z = min(_side_rays(camera, T_floor_camera), key=lambda ray: ray[2])
    if z >= 0:
        return LARGEST_BLIND_RADIUS
    nearest = np.r_[x, y, 0] * floor[3] / -z
    place = se3.transform(T_base_camera @ se3.inverse(T_floor_camera), nearest[None])[0, :2]
    in_range = np.hypot(*T_base_camera[:2, 3]) + SURE_RANGE[0]
    return float(min(max(np.hypot(*place), in_range) + BLIND_MARGIN, LARGEST_BLIND_RADIUS))


def highest_in_view(camera: Camera, floor: np.ndarray, max_range: float) -> float:
    """Metres over the floor, a plane, above which nothing within the range is ever in the image."""
    rise = _side_rays(camera, floor_frame(floor))[:, 2].max()
    return float(floor[3] + max(rise, 0) * max_range)


def _side_rays(camera: Camera, T_floor_camera: np.ndarray) -> np.ndarray:
    """(4, 3): through the middle of each side of the image, with a depth of one."""
    sides = np.array(
        [[camera.cx, camera.cx, 0, camera.width], [0, camera.height, camera.cy, camera.cy], [1] * 4]
    )
    return (lifting(camera, T_floor_camera)[:, :3] @ sides).T


def unseen_ranges(
    grid: Grid, T_map_base: np.ndarray, scanner: np.ndarray, radius: float, start: np.ndarray
) -> np.ndarray:
    """(BEAMS,) metres to the first unknown cell within `radius` of the base, or +inf. `scanner` is
    where the beams begin in the base's frame. The floor around `start` is taken on trust, or the
    robot could never leave. Cells behind an obstacle do not count."""
    side, base = grid.resolution, T_map_base[:2, 3]
    steps = np.arange(1, 2 * (radius + np.hypot(*scanner[:2])) / side) * side / 2
    half = int((steps[-1] + np.hypot(*scanner[:2]) + LARGEST_SPECK) / side) + 2
    first = np.floor((base - grid.origin[:2]) / side).astype(int) - half
    cells = _window(grid.cells, first, 2 * half + 1)
    corner = grid.origin[:2] + first * side
    x, y = (corner[n] + side * (np.arange(len(cells)) + 0.5) for n in (0, 1))

    def within(centre: np.ndarray, metres: float) -> np.ndarray:
        return (x - centre[0]) ** 2 + (y[:, None] - centre[1]) ** 2 < metres**2

    unknown = ((cells == UNKNOWN) & ~within(start, radius + BLIND_MARGIN)).view(np.uint8)
    speck = np.ones((2 * round(LARGEST_SPECK / side / 2) + 1,) * 2, np.uint8)
    unseen = (cv2.morphologyEx(unknown, cv2.MORPH_OPEN, speck) > 0) & within(base, radius)
    if not unseen.any():
        return np.full(BEAMS, np.inf, np.float32)
    R = T_map_base[:2, :2]
    eye, beams = (base + R @ scanner[:2] - corner) / side, _BEAMS @ R.T / side
    columns, rows = ((eye[n] + np.outer(beams[:, n], steps)).astype(int) for n in (0, 1))
    passed = rows * len(cells) + columns
    stop = (unseen | (cells == OCCUPIED)).take(passed).argmax(1)
    found = unseen.take(passed[np.arange(BEAMS), stop])
    return np.where(found, steps[stop], np.inf).astype(np.float32)


def _window(cells: np.ndarray, first: np.ndarray, side: int) -> np.ndarray:
    """Unknown where it leaves the grid."""
    x, y = (first[n] + np.arange(side) for n in (0, 1))
    columns, rows = x.clip(0, cells.shape[1] - 1), y.clip(0, cells.shape[0] - 1)
    inside = (rows == y)[:, None] & (columns == x)
    return np.where(inside, cells[np.ix_(rows, columns)], UNKNOWN)
