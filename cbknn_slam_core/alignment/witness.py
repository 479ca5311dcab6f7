"""A coarse, posed view that later ones are compared with, pixel by pixel."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cbknn_slam_core.alignment import thresholds
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

_BEND = np.array([[1, 0, -2, 0, 1]], np.float32)


@functools.cache
def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


@functools.lru_cache(maxsize=4)
def _rays(camera: Camera) -> np.ndarray:
    v, u = np.mgrid[: camera.height, : camera.width]
    return camera.backproject(u, v, np.ones(u.shape)).reshape(-1, 3).T.astype(np.float32)


def _tolerance(depth: np.ndarray) -> np.ndarray:
    metres, quadratic = thresholds.SAME_DEPTH
    return metres + quadratic * depth * depth


@dataclass(frozen=True)
class Witness:
    camera: Camera
    T_world_camera: np.ndarray
    intensity: np.ndarray
    depth: np.ndarray
    """Zero where unknown."""
    moving: np.ndarray
    bounds: list[np.ndarray]
    """Worked out when first needed."""

    @classmethod
    def of(cls, pyramid: Pyramid, T_world_camera: np.ndarray) -> "Witness":
        level = pyramid.check_level
        intensity, depth = cv2.split(pyramid.texels(level))
        cv2.patchNaNs(intensity, 0)
        moving = np.zeros(depth.shape, bool)
        return cls(pyramid.cameras[level], T_world_camera, intensity, depth, moving, [])

    def with_moving(self, moving: np.ndarray) -> "Witness":
        return replace(self, moving=moving, bounds=[])

    def points_in(self, T_world_frame: np.ndarray) -> np.ndarray:
        """(3, H, W)."""
        T = (se3.inverse(T_world_frame) @ self.T_world_camera).astype(np.float32)
        points = T[:3, :3] @ _rays(self.camera) * self.depth.ravel() + T[:3, 3:]
        return points.reshape(3, *self.depth.shape)

    def free_space_violations(self, other: "Witness") -> tuple[np.ndarray, float]:
        """The other's pixels that lie where we saw nothing, and the share that lie behind what we
        saw standing."""
        if not self.bounds:
            window, known = disc(thresholds.POSE_SLACK), self.depth > 0
            nearest = cv2.erode(np.where(known, self.depth, np.inf), window)
            farthest = cv2.dilate(np.where(self.moving, np.inf, self.depth), window)
            margin = thresholds.INTRUSION_MARGIN * _tolerance(self.depth)
            self.bounds.append(cv2.merge([np.where(known, nearest - margin, 0), farthest + margin]))
        z, u, v = self._projection(other)
        nearest, farthest = cv2.split(cv2.remap(self.bounds[0], u, v, cv2.INTER_NEAREST))
        compared = nearest > 0
        return z < nearest, np.count_nonzero(compared & (z > farthest)) / (compared.sum() + 1)

    def agrees(self, other: "Witness", with_movers: bool) -> tuple[np.ndarray, np.ndarray]:
        """Where the other shows the same depth and look as we do, and where it does not."""
        z, u, v = self._projection(other)
        ours = self.depth if with_movers else np.where(self.moving, 0, self.depth)
        depth = cv2.remap(ours, u, v, cv2.INTER_NEAREST)
        low, high = (
            cv2.remap(f(ours, disc(1)), u, v, cv2.INTER_NEAREST) for f in (cv2.erode, cv2.dilate)
        )
        compared, tolerance = depth > 0, _tolerance(z)
        low = np.where(low > 0, low, depth)
        same = compared & (z > low - tolerance) & (z < high + tolerance)
        seen = cv2.remap(self.intensity, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        change, weight = (other.intensity - seen) * same, same.astype(np.float32)
        # Exposure, highlights and screens change the brightness of whole patches.
        change -= cv2.blur(change, (7, 7)) / (cv2.blur(weight, (7, 7)) + 1e-3)
        contrast = cv2.morphologyEx(other.intensity, cv2.MORPH_GRADIENT, disc(1))
        same &= np.abs(change) < thresholds.SAME_INTENSITY + 0.3 * contrast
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

    def _projection(self, other: "Witness") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Depth, column and row of the other's pixels in our image; outside if they have none."""
        camera, (x, y, z) = self.camera, other.points_in(self.T_world_camera)
        known = (other.depth > 0) & (z > 0.05)
        z = np.where(known, z, np.float32(1e3))
        u = np.where(known, np.float32(camera.fx) * x / z + np.float32(camera.cx), np.float32(-9))
        return z, u, np.float32(camera.fy) * y / z + np.float32(camera.cy)
