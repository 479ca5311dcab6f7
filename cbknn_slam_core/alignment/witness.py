"""A coarse, posed view that later ones are compared with, pixel by pixel."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from cbknn_slam_core.alignment import thresholds
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import native, native_camera
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

_BEND = np.array([[1, 0, -2, 0, 1]], np.float32)
_SQUARE = np.ones((3, 3), np.uint8)


@functools.cache
def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _tolerance(depth: np.ndarray) -> np.ndarray:
    metres, quadratic = thresholds.SAME_DEPTH
    return metres + quadratic * depth * depth


def _with_extremes(depth: np.ndarray) -> np.ndarray:
    """(H, W, 3) each depth, and the least and the greatest around it."""
    low = cv2.erode(depth, disc(1))
    return cv2.merge([depth, np.where(low > 0, low, depth), cv2.dilate(depth, disc(1))])


@dataclass(frozen=True)
class Witness:
    camera: Camera
    T_world_camera: np.ndarray
    texels: np.ndarray
    """(H, W, 2), as in a pyramid."""
    moving: np.ndarray | None = None
    """None if nothing moves."""

    @classmethod
    def of(cls, pyramid: Pyramid, T_world_camera: np.ndarray) -> "Witness":
        level = pyramid.check_level
        return cls(pyramid.cameras[level], T_world_camera, pyramid.texels(level).copy())

    @cached_property
    def intensity(self) -> np.ndarray:
        return cv2.patchNaNs(self.texels[..., 0].copy(), 0)

    @cached_property
    def depth(self) -> np.ndarray:
        """Zero where unknown."""
        return self.texels[..., 1].copy()

    def with_moving(self, moving: np.ndarray) -> "Witness":
        return replace(self, moving=moving if moving.any() else None)

    def points(self, chosen: np.ndarray) -> np.ndarray:
        """(N, 3) in the world, of the chosen pixels."""
        v, u = np.nonzero(chosen)
        return se3.transform(self.T_world_camera, self.camera.backproject(u, v, self.depth[chosen]))

    def intruders(self, background: Sequence["Witness"]) -> np.ndarray | None:
        """The patches that lie where those saw free space. None if they are too small to matter."""
        views = [(each._lens, self._pose_in(each), each._bounds) for each in background]
        found, count = native.intruders(self.texels, self._lens, views, thresholds.MAX_SEEN_THROUGH)
        least = thresholds.LEAST_INTRUSION * found.size
        if count <= least:
            return None
        opened = cv2.morphologyEx(found, cv2.MORPH_OPEN, _SQUARE)
        return opened.view(bool) if cv2.countNonZero(opened) > least else None

    def agrees(self, other: "Witness", with_movers: bool) -> tuple[np.ndarray, np.ndarray]:
        """Where the other shows the same depth and look as we do, and where it does not."""
        z, u, v = native.warp(other.texels, other._lens, other._pose_in(self), self._lens)
        ours = self._depths if with_movers or self.moving is None else self._standing_depths
        depth, low, high = cv2.split(cv2.remap(ours, u, v, cv2.INTER_NEAREST))
        compared, tolerance = depth > 0, _tolerance(z)
        same = compared & (z > low - tolerance) & (z < high + tolerance)
        seen = cv2.remap(self.intensity, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        change, weight = (other.intensity - seen) * same, same.astype(np.float32)
        # Exposure, highlights and screens change the brightness of whole patches.
        change -= cv2.blur(change, (7, 7)) / (cv2.blur(weight, (7, 7)) + 1e-3)
        same &= np.abs(change) < other._same_intensity
        same = cv2.medianBlur(same.view(np.uint8), 3) > 0
        return same, compared & ~same

    def segments(self, allowed: np.ndarray, seeds: np.ndarray) -> Iterator[np.ndarray]:
        """The pieces of `allowed`, between jumps and creases, of which enough is `seeds`."""
        depth, known = self.depth, self.depth > 0
        inverse = np.where(known, 1 / np.maximum(depth, 0.01), np.nan)
        # Inverse depth is linear across a plane, however slanted.
        bends = (
            cv2.filter2D(inverse, -1, k, borderType=cv2.BORDER_REPLICATE) for k in (_BEND, _BEND.T)
        )
        limit = thresholds.CREASE[0] * inverse + thresholds.CREASE[1]
        inside = allowed & known & ~(np.fmax(*map(np.abs, bends)) > limit)
        count, labels = cv2.connectedComponents(inside.view(np.uint8), connectivity=4)
        sizes, votes = (np.bincount(labels[x], minlength=count) for x in (inside, seeds & inside))
        chosen = (sizes > thresholds.LEAST_INTRUSION * depth.size) & (
            votes > thresholds.SEED_SHARE * sizes
        )
        for label in np.flatnonzero(chosen).tolist():
            yield labels == label

    def continues(self, earlier: "Witness") -> np.ndarray:
        """Where the same pixel has about the same depth and slant, whatever moved."""
        ratio = np.log(np.maximum(self.depth, 0.01) / np.maximum(earlier.depth, 0.01))
        turned = np.hypot(*(cv2.Sobel(ratio, -1, x, 1 - x, scale=1 / 8) for x in (0, 1)))
        near = np.abs(self.depth - earlier.depth) < thresholds.MOVER_STEP
        return near & (turned < thresholds.MOVER_TURN[0] + thresholds.MOVER_TURN[1] * self.depth)

    def spread(self, labels: np.ndarray) -> np.ndarray:
        """The labels, grown over neighbours at their own depth; minus infinity is none."""
        window = np.ones((7, 7), np.uint8)
        farthest = cv2.dilate(np.where(np.isfinite(labels), self.depth, 0), window)
        near = self.depth < farthest + 2 * _tolerance(farthest)
        return np.where(near & (farthest > 0), cv2.dilate(labels, window), labels)

    @cached_property
    def _lens(self) -> Any:
        return native_camera(self.camera)

    @cached_property
    def _bounds(self) -> np.ndarray:
        """(H, W, 2) the depths between which what stands still may lie, given a pose's errors."""
        window, known = disc(thresholds.POSE_SLACK), self.depth > 0
        nearest = cv2.erode(np.where(known, self.depth, np.inf), window)
        farthest = cv2.dilate(self._depth_with_movers_at(np.inf), window)
        margin = thresholds.INTRUSION_MARGIN * _tolerance(self.depth)
        return cv2.merge([np.where(known, nearest - margin, 0), farthest + margin])

    @cached_property
    def _depths(self) -> np.ndarray:
        return _with_extremes(self.depth)

    @cached_property
    def _standing_depths(self) -> np.ndarray:
        return _with_extremes(self._depth_with_movers_at(0))

    @cached_property
    def _same_intensity(self) -> np.ndarray:
        contrast = cv2.morphologyEx(self.intensity, cv2.MORPH_GRADIENT, disc(1))
        return thresholds.SAME_INTENSITY + 0.3 * contrast

    def _depth_with_movers_at(self, depth: float) -> np.ndarray:
        return self.depth if self.moving is None else np.where(self.moving, depth, self.depth)

    def _pose_in(self, other: "Witness") -> np.ndarray:
        return se3.inverse(other.T_world_camera) @ self.T_world_camera
