"""What a mirror does to the cells: its line is an obstacle, and nothing is seen through it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from cbknn_slam_core.navigation.evidence import Stamp, View
from cbknn_slam_core.navigation.mirrors.glass import Glass
from cbknn_slam_core.navigation.mirrors.thresholds import THICKNESS


def _outline(glass: Glass, resolution: float) -> np.ndarray:
    """(N, 2): x and y of the cells that it fills, some of them twice."""
    step = resolution / 4
    behind, along = np.mgrid[
        -THICKNESS[0] : THICKNESS[1] : step, glass.right : glass.left + step : step
    ]
    places = glass.origin + np.c_[behind.ravel(), along.ravel()] @ glass.axes
    return np.floor(places / resolution).astype(int)


def box_of(glass: Glass, resolution: float) -> np.ndarray:
    cells = _outline(glass, resolution)
    return np.r_[cells.min(0), cells.max(0) + 1]


def line_of(glass: Glass, box: np.ndarray, resolution: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the cells of a box that it fills."""
    cells = _outline(glass, resolution)
    x, y = (cells[((cells >= box[:2]) & (cells < box[2:])).all(1)] - box[:2]).T
    return y, x


def without_reflections(
    views: Iterable[View], mirrors: Sequence[Glass], resolution: float
) -> Iterator[Stamp]:
    """A real room may lie behind a mirror, so only what was seen through the glass is left out."""
    boxes = [box_of(glass, resolution) for glass in mirrors]
    for view in views:
        if stamp := view.stamp:
            for glass, box in zip(mirrors, boxes, strict=True):
                if (stamp.box[:2] < box[2:]).all() and (stamp.box[2:] > box[:2]).all():
                    stamp = _cut(stamp, view.T_world_camera[:2, 3], glass, resolution)
            yield stamp


def _cut(stamp: Stamp, eye: np.ndarray, glass: Glass, resolution: float) -> Stamp:
    affine = np.reshape(stamp.affine, (2, 3))
    places = np.indices(stamp.columns.shape[1::-1]).T + 0.5
    cells = (places - affine[:, 2]) @ np.linalg.pinv(affine[:, :2]).T
    columns, marks = (
        ~glass.shows(eye, (each + 0.5) * resolution) for each in (cells, stamp.marks[:, :2])
    )
    return replace(stamp, columns=stamp.columns * columns[..., None], marks=stamp.marks[marks])
