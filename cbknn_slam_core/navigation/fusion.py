"""Cells from the evidence that reaches them, oldest first.

A box is the x and y of a first cell, and of the one past the last.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.navigation import thresholds as limit
from cbknn_slam_core.navigation.evidence import Evidence, Stamp
from cbknn_slam_core.navigation.grid import FREE, OCCUPIED, UNKNOWN
from cbknn_slam_core.navigation.mirrors.cells import line_of, without_reflections
from cbknn_slam_core.navigation.mirrors.glass import Glass
from cbknn_slam_core.navigation.thresholds import BODY_LAYERS, LARGEST_MOVER, ROBOT_RADIUS

_FRACTION_BITS = 4
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SCORES = limit.HIT, limit.MISS, limit.MOST_SCORE, limit.OCCUPIED_SCORE, limit.CLEAR_SCORE
_UNSEEN, _OPEN, _FADING, _DOUBTFUL, _GLIMPSED, _BLOCKED = range(6)
"""The states of csrc/grid/tally.h."""


def around(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def widened(box: np.ndarray, cells: int) -> np.ndarray:
    return box + cells * np.array([-1, -1, 1, 1])


def window(box: np.ndarray, within: np.ndarray) -> tuple[slice, slice]:
    (left, bottom, right, top), (x, y, _, _) = box.tolist(), within.tolist()
    return slice(bottom - y, top - y), slice(left - x, right - x)


def fuse(
    evidence: Sequence[Evidence],
    mirrors: Sequence[Glass],
    box: np.ndarray,
    area: np.ndarray,
    resolution: float,
) -> np.ndarray:
    """The cells of a box, right but for a rim of `spread` cells. `area` holds the box, and all of
    the evidence."""
    driven, covered = _trail([each.trail for each in evidence], area, ROBOT_RADIUS / resolution)
    tally = native.Tally(box.tolist(), native.GridScores(*_SCORES))
    views = (view for each in evidence for view in each.views)
    stamps = without_reflections(views, mirrors, resolution)
    for stamp in sorted(stamps, key=lambda stamp: stamp.order):
        marks = _remaining(stamp, driven[window(stamp.box, area)], resolution)
        tally.add(stamp.columns, stamp.affine, stamp.box.tolist(), marks)
    states = tally.states()
    free = (states == _OPEN) | ((states == _UNSEEN) & (covered[window(box, area)] > 0))
    obstacles = _obstacles(states, spread(resolution) - 1)
    # One view's mark beside an obstacle counts as part of it, so one view must not free it.
    free |= (states == _FADING) & (cv2.dilate(obstacles.view(np.uint8), _NEIGHBOURS) == 0)
    cells = np.where(free, np.int8(FREE), np.int8(UNKNOWN))
    cells[obstacles] = OCCUPIED
    for glass in mirrors:
        cells[line_of(glass, box, resolution)] = OCCUPIED
    return cells


def spread(resolution: float) -> int:
    """How many cells away a change of the evidence can show."""
    return int(limit.SAME_THING / resolution) + 1


def _obstacles(states: np.ndarray, steps: int) -> np.ndarray:
    """The blocked cells, and the parts of the same things that only one view showed."""
    found, possible = ((states >= least).view(np.uint8) for least in (_BLOCKED, _GLIMPSED))
    for _ in range(steps):
        found = np.minimum(cv2.dilate(found, _NEIGHBOURS), possible)
    return found > 0


def _remaining(stamp: Stamp, driven: np.ndarray, resolution: float) -> np.ndarray:
    """Its marks, less what the robot has driven through since. A person who walked ahead of it hid
    the floor there from every ray, and was wider than its trail."""
    x, y = (stamp.marks[:, :2] - stamp.box[:2]).T
    run_over = driven[y, x] >= stamp.order[0]
    if not run_over.any():
        return stamp.marks
    marked = np.zeros(driven.shape, np.uint8)
    marked[y, x] = 1
    joined = cv2.dilate(marked, np.ones((2, 2), np.uint8))
    _, labels, sizes, _ = cv2.connectedComponentsWithStats(joined)
    gone, things = np.zeros(len(sizes), bool), np.asarray(labels, int)[y, x]
    gone[things[run_over & (stamp.marks[:, 2] & BODY_LAYERS > 0)]] = True
    gone &= sizes[:, 2:4].max(1) * resolution <= LARGEST_MOVER
    return stamp.marks[~(run_over | gone[things])]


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
