"""Cells from the evidence that reaches them, oldest first.

A box is the x and y of a first cell, and of the one past the last.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from cbknn_slam_core.navigation.evidence import Evidence, Stamp
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED, UNKNOWN
from cbknn_slam_core.navigation.thresholds import BODY_LAYERS, LARGEST_MOVER, ROBOT_RADIUS

_FRACTION_BITS = 4


def around(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def window(box: np.ndarray, within: np.ndarray) -> tuple[slice, slice]:
    (left, bottom, right, top), (x, y, _, _) = box.tolist(), within.tolist()
    return slice(bottom - y, top - y), slice(left - x, right - x)


def fuse(evidence: Sequence[Evidence], area: np.ndarray, resolution: float) -> np.ndarray:
    """The cells of a box that holds all of the evidence."""
    driven, seen = _trail([each.trail for each in evidence], area, ROBOT_RADIUS / resolution)
    occupied = np.zeros_like(seen)
    stamps = (stamp for each in evidence for stamp in each.stamps)
    for stamp in sorted(stamps, key=lambda stamp: stamp.order):
        cells = window(stamp.box, area)
        occupied[cells] &= ~stamp.clear
        occupied[cells] |= _remaining(stamp, driven[cells] >= stamp.order[0], resolution)
        seen[cells] |= stamp.clear
    return np.select([occupied > 0, seen > 0], [OCCUPIED, FREE], UNKNOWN).astype(np.int8)


def _remaining(stamp: Stamp, driven_since: np.ndarray, resolution: float) -> np.ndarray:
    """Its marks, less what the robot has driven through. A person who walked ahead of it hid the
    floor there from every ray, and was wider than its trail."""
    run_over = stamp.occupied[driven_since]
    if not run_over.any():
        return stamp.occupied
    joined = cv2.dilate((stamp.occupied > 0).view(np.uint8), np.ones((2, 2), np.uint8))
    _, labels, sizes, _ = cv2.connectedComponentsWithStats(joined)
    gone, things = np.zeros(len(sizes), bool), np.asarray(labels, int)
    gone[things[driven_since][run_over & BODY_LAYERS > 0]] = True
    gone &= sizes[:, 2:4].max(1) * resolution <= LARGEST_MOVER
    return stamp.occupied * ~(driven_since | gone[things])


def _trail(
    trails: list[np.ndarray], area: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """When the base last stood on each cell, and which cells the robot's body has covered. The
    camera may reach over a low obstacle, so it clears no mark."""
    shape = tuple((area[2:] - area[:2])[::-1])
    driven, covered = np.full(shape, -1, np.int32), np.zeros(shape, np.uint16)
    steps = np.vstack([np.zeros((0, 5)), *trails])
    steps = steps[np.argsort(steps[:, 4], kind="stable")]
    pixels = np.rint((steps[:, :4] - np.tile(area[:2], 2) - 0.5) * 2**_FRACTION_BITS).astype(int)
    fine_radius, width = int(radius * 2**_FRACTION_BITS), max(1, round(2 * radius))
    for (*base, x, y), order in zip(pixels.tolist(), steps[:, 4].tolist(), strict=True):
        cv2.circle(driven, base, fine_radius, order, cv2.FILLED, shift=_FRACTION_BITS)
        cv2.line(covered, base, (x, y), 1, width, shift=_FRACTION_BITS)
    return driven, covered
