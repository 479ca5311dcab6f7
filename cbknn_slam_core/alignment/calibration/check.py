"""Keeps a few of a run's keyframes, and names what they show to be wrong with the calibration."""

import math
from collections import deque
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from cbknn_slam_core.alignment.calibration import focal_length, outlines, thresholds
from cbknn_slam_core.frame import Frame, Result
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

Images = list[tuple[np.ndarray, np.ndarray]]
"""Pairs of colour and depth."""


class View(NamedTuple):
    grey: np.ndarray
    depth: np.ndarray

    @staticmethod
    def of(rgb: np.ndarray, depth: np.ndarray) -> "View":
        """About thresholds.WIDTH wide."""
        step = _binning(depth.shape[1])
        height, width = (side // step for side in depth.shape)
        whole = np.s_[: height * step, : width * step]
        grey = cv2.cvtColor(rgb[whole], cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
        depth = depth[whole][step // 2 :: step, step // 2 :: step]
        return View(grey, np.where((depth > 0) & (depth < np.inf), depth, 0).astype(np.float32))


class CalibrationCheck:
    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.views = 0
        """How many keyframes have been of use."""
        self._recent: deque[View] = deque(maxlen=3)
        self._groups: list[tuple[View, ...]] = []
        """Each is a view, after the two before it."""
        self._stride = 1
        self._pose: np.ndarray | None = None

    def add(self, frame: Frame, result: Result) -> None:
        """Takes any frame; nearly all are passed over at once."""
        if not result.keyframe or (pose := result.T_odom_camera) is None:
            return
        if (
            self._pose is not None
            and se3.angle(se3.inverse(self._pose) @ pose) < thresholds.VIEW_TURN
        ):
            return
        self._pose, self.views = pose, self.views + 1
        self._recent.append(View.of(frame.rgb, frame.depth))
        if self.views % self._stride == 0:
            self._groups = [*self._groups, tuple(self._recent)]
        if len(self._groups) > thresholds.MAX_VIEWS:
            self._groups, self._stride = self._groups[1::2], 2 * self._stride

    def faults(self, how_to_align: str, how_to_calibrate: str) -> list[str]:
        """One line each, which ends with the caller's advice. For any thread."""
        groups = self._groups
        if len(groups) < thresholds.MIN_VIEWS:
            return []
        if needed := _misalignment([group[-1] for group in groups]):
            return [
                "depth is not aligned to colour: its outlines meet the colour image's only when "
                f"zoomed by {needed[0]:.2f} and moved {needed[1] * self.camera.width:.0f} pixels; "
                f"{how_to_align}"
            ]
        camera = self.camera
        if factor := _focal_factor(camera.binned(_binning(camera.width)), groups):
            better = camera.fx * factor, camera.fy * factor, camera.cx, camera.cy
            return [
                f"the focal lengths seem {abs(1 / factor - 1):.0%} too "
                f"{'short' if factor > 1 else 'long'}: the keyframes fit fx={better[0]:.0f}, not "
                f"{camera.fx:.0f}; {how_to_calibrate.format(','.join(f'{x:.1f}' for x in better))}"
            ]
        return []


def aligned_better(a: Images, b: Images) -> bool:
    """Whether depth plainly fits colour better in `a` than in `b`."""
    found = [[outlines.Outlines.of(*View.of(*pair)) for pair in each] for each in (a, b)]
    if sum(view.points.shape[1] for view in found[0]) < thresholds.EDGE_POINTS:
        return False
    ours, theirs = map(outlines.agreement, found)
    return ours > max(thresholds.MISALIGNED_RATIO * theirs, thresholds.GOOD_AGREEMENT / 2)


def _binning(width: int) -> int:
    return max(1, round(width / thresholds.WIDTH))


def _first_look(count: int) -> range:
    return range(count)[:: count // thresholds.MIN_VIEWS]


def _misalignment(views: list[View]) -> tuple[float, float] | None:
    found = cache(lambda n: outlines.Outlines.of(*views[n]))
    if outlines.agreement([found(n) for n in _first_look(len(views))]) > thresholds.GOOD_AGREEMENT:
        return None
    return outlines.displacement([found(n) for n in range(len(views))])


def _focal_factor(camera: Camera, groups: list[tuple[View, ...]]) -> float | None:
    views = {id(view): view for group in groups for view in group}  # most are in several
    corners = cache(lambda key: focal_length.Corners.of(*views[key]))

    @cache
    def estimate(n: int) -> tuple[float, float] | None:
        """By the widest turn across which the corners match."""
        *earlier, last = map(id, groups[n])
        found = (focal_length.log_factor(camera, corners(key), corners(last)) for key in earlier)
        return next(filter(None, found), None)

    least = math.log1p(thresholds.FOCAL_ERROR)
    first = list(filter(None, map(estimate, _first_look(len(groups)))))
    if len(first) > thresholds.MIN_VIEWS / 2:
        mean, error = focal_length.pooled(first)
        if abs(mean) + 1.5 * error < least:
            return None
    if len(every := list(filter(None, map(estimate, range(len(groups)))))) < thresholds.MIN_PAIRS:
        return None
    mean, error = focal_length.pooled(every)
    return math.exp(mean) if abs(mean) > max(least, thresholds.FOCAL_SIGMAS * error) else None
