"""What blocks the way in one depth image. The grid and the scan both start here."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.floor import (
    INVERSE_DEPTH_NOISE,
    LEVEL_TOLERANCE,
    MAX_SLOPE,
    Surfaces,
    lifting,
)
from cbknn_slam_core.navigation import thresholds as limit
from cbknn_slam_core.navigation.thresholds import BEARING_STEP, FLOOR_CELL, LEAST_SUPPORT

AT_BORDER, IN_TRENCH = 0, 2
"""Kinds of edge, as in csrc/grid/gaps.h."""
_NEAREST = 0.5
"""Metres. Nearer depth is precise, and stays where it is."""
_WINDOW = np.array([[0.15, 0.4, 0.8, 1, 0.8, 0.4, 0.15]], np.float32)
"""Over steps of one deviation of the noise."""
_DENSE_RANGE = 1.0
"""Metres within which any camera samples each cell of the floor."""
_FAR_FLOOR = 20
"""Samples of the floor that show how far out it is measured."""


@dataclass(frozen=True)
class Obstacles:
    """Points are columns, and begin with x and y in the floor's frame."""

    standing: np.ndarray
    """Within the height band, with the height above the floor nearby, and a fourth row that is 1
    within the range."""
    edges: np.ndarray
    """Where the floor ends, at a drop or at something that returns no depth. The third row is
    AT_BORDER where the thing itself may be nearer, and IN_TRENCH all across a trench."""
    sight: Any
    """The image, for further questions: see csrc/grid/."""

    @classmethod
    def of(
        cls,
        depth: np.ndarray,
        camera: Camera,
        T_floor_camera: np.ndarray,
        config: GridConfig,
        tolerance: float = LEVEL_TOLERANCE,
        reach: float = 1.0,
    ) -> "Obstacles":
        """What stands is found up to `reach` times the range."""
        T_camera_floor = se3.inverse(T_floor_camera)
        floor = Surfaces.of(depth, camera, T_floor_camera).floor(tolerance)
        sight = native.Sight(
            depth,
            lifting(camera, T_floor_camera),
            camera.matrix @ T_camera_floor[:3],
            _floor_heights(floor),
            _limits(config, _least_incidence(floor, T_floor_camera[2, 3])),
        )
        points = sight.standing(reach * config.max_range)
        depths = T_camera_floor[2, :3].astype(np.float32) @ points + float(T_camera_floor[2, 3])
        standing = _sharpened(np.vstack([points, depths <= config.max_range]))
        return cls(standing, _without_strays(sight.find_gaps()), sight)


def _least_incidence(floor: np.ndarray, eye: float) -> float:
    """The sine of the flattest ray that would have measured the floor, were it there."""
    if len(floor) < _FAR_FLOOR:
        return limit.LEAST_INCIDENCE
    x, y, z = floor.T
    sines = (eye - z) / np.sqrt(x * x + y * y + (eye - z) ** 2)
    flattest = float(np.partition(sines, _FAR_FLOOR - 1)[_FAR_FLOOR - 1])
    return min(limit.LEAST_INCIDENCE, limit.INCIDENCE_MARGIN * flattest)


def _limits(config: GridConfig, least_incidence: float) -> Any:
    least_drop = limit.DROP_SHARE * config.min_height
    least_dip = max(limit.TRENCH_DIP, least_drop / 4)
    return native.GridLimits(
        config.resolution,
        config.min_height,
        config.max_height,
        config.max_range,
        least_drop,
        INVERSE_DEPTH_NOISE,
        limit.CLEARING_MARGIN,
        BEARING_STEP,
        MAX_SLOPE,
        least_incidence,
        limit.SURE_RANGE,
        limit.BASELINE,
        limit.BORDER_SHARE,
        limit.LONGEST_SPAN,
        limit.LEAST_PIXELS,
        native.TrenchLimits(
            limit.TRENCH_WIDTHS,
            least_dip,
            limit.TRENCH_FALL,
            limit.TRENCH_SCORE,
            limit.RESOLVED_SPAN,
        ),
    )


def _floor_heights(floor: np.ndarray) -> Any:
    """The height of the floor at each place: that of the nearest floor in view, or of the robot's.
    Beside a step it is the lower one, so that the side of a ramp is an obstacle."""
    floor, weights = _spread(np.vstack([floor, np.zeros(3)]))
    cells = np.floor(floor[:, :2] / FLOOR_CELL).astype(int)
    x, y = np.ascontiguousarray(cells.T)
    corner = int(x.min()), int(y.min())
    x, y = x - corner[0], y - corner[1]
    width, height = x.max() + 1, y.max() + 1
    counts, sums = (
        np.bincount(y * width + x, w, width * height) for w in (weights, weights * floor[:, 2])
    )
    unseen = (counts == 0).reshape(height, width).view(np.uint8)
    nearest = cv2.distanceTransformWithLabels(
        unseen, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    heights = (sums[counts > 0] / counts[counts > 0]).astype(np.float32)[nearest - 1]
    measured = np.where(unseen, np.float32(np.inf), heights)
    lowest = np.minimum(heights, cv2.erode(measured, np.ones((3, 3), np.uint8)))
    return native.FloorHeights(lowest, unseen.view(bool), corner, FLOOR_CELL)


def _spread(floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With copies farther along each bearing, weighted so that they only fill gaps. Far samples
    lie cells apart, and a gap on a ramp must not take the height of the floor beside it."""
    ranges = np.hypot(floor[:, 0], floor[:, 1])
    far = ranges > _DENSE_RANGE
    outward = np.c_[floor[far, :2] / ranges[far, None], np.zeros(far.sum())]
    steps = np.arange(FLOOR_CELL, limit.LONGEST_SPAN + FLOOR_CELL / 2, FLOOR_CELL)
    points = np.vstack([floor, *(floor[far] + step * outward for step in steps)])
    return points, np.where(np.arange(len(points)) < len(floor), 1, 1e-3)


def _without_strays(edges: np.ndarray) -> np.ndarray:
    """A gap at one bearing alone is the ragged rim of a reflection, or of a hole."""
    if not edges.size:
        return edges
    rows = np.rint((np.arctan2(edges[1], edges[0]) + np.pi) / BEARING_STEP).astype(int) + 1
    present = np.bincount(rows, minlength=rows.max() + 2) > 0
    return edges.compress(present[rows - 1] | present[rows + 1], axis=1)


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
