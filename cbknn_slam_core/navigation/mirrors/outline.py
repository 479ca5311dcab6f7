"""Where the range to the nearest thing on the floor jumps, from one column of a view to the next.

What lies before two such jumps is a figure, and may be the robot's image. What lies behind two is
a gap, and may be a mirror in its frame.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.floor import floor_frame
from cbknn_slam_core.navigation.evidence import View
from cbknn_slam_core.navigation.mirrors import thresholds as limit
from cbknn_slam_core.navigation.mirrors.glass import margin
from cbknn_slam_core.navigation.mirrors.thresholds import BODY_BAND, BODY_WIDTH, MASK_RIM, REACH


@dataclass(frozen=True)
class Figure:
    """A thing of a robot's size that stands apart on the floor."""

    front: np.ndarray
    """The middle of its near side, in the camera's frame."""
    width: float
    slack: float
    """Metres by which its distance may be wrong."""


def turned_rays(camera: Camera, R: np.ndarray) -> np.ndarray:
    """(3, H, W): each pixel's ray at a depth of one, turned by R."""
    v, u = np.ogrid[: camera.height, : camera.width]
    x, y, z = R.T[..., None, None].astype(np.float32)
    across, down = (u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy
    return x * across.astype(np.float32) + (y * down.astype(np.float32) + z)


class Outline:
    def __init__(self, view: View) -> None:
        depth, self._camera = view.depth()
        self._eye = view.plane[3]
        self._rays = turned_rays(self._camera, floor_frame(view.plane)[:3, :3])
        self._depth, self._slack = _with_masked_things(depth, self._rays[2], self._eye)
        self._height = self._eye + self._rays[2] * self._depth
        low = (self._depth > 0) & (self._height > BODY_BAND[0]) & (self._height < BODY_BAND[1])
        ranges = np.where(low, self._depth, 2 * REACH)
        self._rows, self._nearest = ranges.argmin(0), ranges.min(0)
        self._steps = np.diff(self._nearest)
        least = limit.BODY_RADIUS / 2 + np.maximum(self._slack[1:], self._slack[:-1])
        self._jumps = np.flatnonzero(np.abs(self._steps) > least).tolist()

    def figures(self) -> Iterator[Figure]:
        for before, last in pairwise(self._jumps):
            if not (self._steps[before] < 0 < self._steps[last] and last - before > 2):
                continue
            columns, middle = slice(before + 1, last + 1), (before + 1 + last) // 2
            z, unsure = np.sort(self._nearest[columns])[(last - before) // 2], self._slack[middle]
            width = (last - before - 2 * MASK_RIM * (unsure > 0)) * z / self._camera.fx
            if z < REACH and BODY_WIDTH[0] < width < BODY_WIDTH[1]:
                own = np.abs(self._depth[:, columns] - z) < limit.BODY_RADIUS / 2 + unsure
                if not _is_a_person(np.where(own, self._height[:, columns], 0), self._eye):
                    column = np.array((before + 1 + last) / 2)
                    front = self._camera.backproject(column, self._rows[middle], z)
                    yield Figure(front, float(width), float(margin(z) + unsure))

    def gaps(self) -> Iterator[np.ndarray]:
        """(2, 3) each, in the camera's frame: a left and a right post with nothing between."""
        lefts = [x for x in self._jumps if self._steps[x] > 0 and self._is_a_post(x)]
        rights = [x + 1 for x in self._jumps if self._steps[x] < 0 and self._is_a_post(x + 1)]
        for first, last in product(lefts, rights):
            ends = [first, last]
            depths = self._nearest[ends]
            line = 1 / np.linspace(1 / depths[0], 1 / depths[1], max(last - first + 1, 0))
            if len(line) > 2 and (self._nearest[first : last + 1] > line)[1:-1].all():
                posts = self._camera.backproject(np.array(ends), self._rows[ends], depths)
                if limit.WIDTH[0] < np.linalg.norm(posts[0] - posts[1]) < limit.WIDTH[1]:
                    yield posts

    def _is_a_post(self, column: int) -> bool:
        """Whether the nearest thing in that column is tall, or leaves the image."""
        z, rays = self._nearest[column], self._rays[:2]
        if z > limit.OFFSETS[1]:
            return False
        x, y = rays * self._depth - (z * rays[:, self._rows[column], column])[:, None, None]
        over = x * x + y * y < (2 * margin(z)) ** 2
        return bool(over[0].any() or (self._height[over] > limit.POST_HEIGHT).any())


def _with_masked_things(
    depth: np.ndarray, rise: np.ndarray, eye: float
) -> tuple[np.ndarray, np.ndarray]:
    """The tracker masks the robot's image once it is near, since it moves. Its foot on the floor
    still gives its depth. The second array is each column's uncertainty in that."""
    masked, columns = depth < 0, np.arange(depth.shape[1])
    if not masked.any():
        return depth, np.zeros(len(columns))
    lowest = len(depth) - 1 - masked[::-1].argmax(0)
    under = np.minimum(lowest + 1, len(depth) - 1), columns
    stands = masked.any(0) & (np.abs(eye + rise[under] * depth[under]) < BODY_BAND[0])
    rim, foot = (
        eye / np.maximum(-rise[(lowest - n).clip(0), columns], 1e-3) for n in (0, MASK_RIM)
    )
    stands &= foot < REACH
    return np.where(masked & stands, foot, depth), np.where(stands, (foot - rim) / 2, 0)


def _is_a_person(heights: np.ndarray, eye: float) -> bool:
    """It is too tall, or leaves the image well above the camera."""
    over_the_camera = eye + limit.BODY_RADIUS / 2
    tallest = max(limit.TALLEST_ROBOT, over_the_camera)
    return bool(heights.max() > tallest or heights[0].max() > over_the_camera)
