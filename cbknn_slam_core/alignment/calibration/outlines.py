"""Depth is aligned to colour if the outlines of things in it lie on the colour image's edges."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.alignment.calibration import thresholds

_ZOOMS = 1.03 ** np.arange(-16, 21)
_SHIFTS = np.mgrid[-8:9:2, -16:17:2].reshape(2, -1)
"""Rows and columns. Cameras sit side by side, so depth is displaced mostly along the rows."""
_BORDER = 17


@dataclass(frozen=True)
class Outlines:
    points: np.ndarray
    """(3, N): whether depth steps down a column rather than along a row; the row; the column."""
    edges: np.ndarray
    """(2, H, W) the colour image's edges of those two kinds, in standard deviations."""

    @staticmethod
    def of(grey: np.ndarray, depth: np.ndarray) -> "Outlines":
        # A shadow beside an outline belongs to what is behind it.
        filled = np.where(depth > 0, depth, cv2.dilate(depth, np.ones((7, 7), np.uint8)))
        steps, edges = np.zeros((2, *depth.shape), bool), np.empty((2, *depth.shape), np.float32)
        steps[0, :, 3:-3], steps[1, 3:-3] = _steps(filled.T).T, _steps(filled)
        for kind in 0, 1:
            strength = np.sqrt(np.abs(cv2.Sobel(grey, cv2.CV_32F, 1 - kind, kind)))
            contrast = cv2.blur(strength, (3, 3)) - cv2.blur(strength, (21, 21))
            edges[kind] = contrast / (cv2.meanStdDev(contrast)[1].item() + 1e-3)
        found = np.flatnonzero(steps)
        chosen = found[:: 1 + len(found) // thresholds.EDGE_POINTS]
        return Outlines(np.array(np.unravel_index(chosen, steps.shape)), edges)

    def displaced_sums(self) -> np.ndarray:
        """(zooms, shifts) the edges' strength under the outlines, once those are displaced."""
        padded = np.pad(self.edges, ((0, 0), (_BORDER * 2,) * 2, (_BORDER * 2,) * 2))
        size = np.array(self.edges.shape[1:])[:, None]
        moved = (self.points[1:] - size / 2) * _ZOOMS[:, None, None] + size / 2
        moved = np.rint(np.clip(moved, -_BORDER, size + _BORDER - 1)).astype(int) + 2 * _BORDER
        _, height, width = padded.shape
        places = (self.points[0] * height + moved[:, 0]) * width + moved[:, 1]
        offsets = _SHIFTS[0] * width + _SHIFTS[1]
        return padded.ravel()[places[..., None] + offsets].sum(axis=1)


def agreement(views: list[Outlines]) -> float:
    """About 0 for depth that has nothing to do with the colour."""
    strengths = np.concatenate([view.edges[tuple(view.points)] for view in views])
    return float(strengths.mean()) if len(strengths) else 0.0


def displacement(views: list[Outlines]) -> tuple[float, float] | None:
    """The zoom, and the shift as a share of the width, that depth plainly needs."""
    count = sum(view.points.shape[1] for view in views)
    if count < thresholds.MIN_EDGE_POINTS or agreement(views) > thresholds.GOOD_AGREEMENT:
        return None
    sums = np.array([view.displaced_sums() for view in views])
    scores = sums.sum(axis=0) / count
    width, shifts = views[0].edges.shape[2], np.hypot(*_SHIFTS)
    near = np.abs(_ZOOMS - 1)[:, None] * width / 4 + shifts <= thresholds.NEARLY_ALIGNED
    zoom, shift = np.unravel_index(np.argmax(scores), scores.shape)
    least = max(thresholds.MISALIGNED_RATIO * scores[near].max(), thresholds.GOOD_AGREEMENT / 2)
    if scores.max() <= least or zoom in (0, len(_ZOOMS) - 1):
        return None
    better = sums[:, zoom, shift] > sums[:, near].max(axis=1)
    if better.sum() < max(thresholds.MIN_VIEWS, len(views)) / 2:
        return None
    return float(_ZOOMS[zoom]), float(shifts[shift] / width)


def _steps(depth: np.ndarray) -> np.ndarray:
    """From row to row, without the outer three. A wall seen at a slant changes all along."""
    change = np.abs(depth[2:] - depth[:-2])
    nearer, step = np.minimum(depth[2:-4], depth[4:-2]), change[2:-2]
    sudden = step > 2 * (change[:-4] + change[4:])
    return sudden & (nearer > 0) & (step > thresholds.EDGE_STEP * nearer)
