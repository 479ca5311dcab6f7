"""A frame's surfaces, on one coarse level of its pyramid. Each measures the camera's pose by
itself, so that those which move can be told from the room."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from cbknn_slam_core.alignment import thresholds
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import native, native_camera
from cbknn_slam_core.geometry.floor import LEVEL_TOLERANCE, lifting


@functools.cache
def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


@dataclass(frozen=True)
class SurfaceFits:
    """Each surface says that its `rows @ x` are its `values`, with unit noise, for the camera's
    pose `T_odom_camera @ exp(x)`."""

    T_odom_camera: np.ndarray
    rows: np.ndarray
    """(M, 6), one surface after another."""
    values: np.ndarray
    counts: np.ndarray
    """(N,) each surface's rows: as many as the directions that it fixes."""
    changed: np.ndarray
    """(N,) the surfaces whose depth fits the keyframe, but whose pattern does not."""
    sharpness: float = 1.0
    """From 0 to 1: how well the fits would show a slow mover."""


class Surfaces:
    """The work is done on first use, since a card must first hand over the pyramid's level."""

    def __init__(self, pyramid: Pyramid) -> None:
        self._pyramid, self.camera = pyramid, pyramid.cameras[pyramid.check_level]
        self._lens = native_camera(self.camera)
        self._least = round(thresholds.LEAST_SURFACE * self.camera.width * self.camera.height)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(N,) in pixels."""
        return self._view.sizes()

    @cached_property
    def extents(self) -> np.ndarray:
        """(N,) in metres, of the part that is in view."""
        return self._view.extents()

    @property
    def close(self) -> bool | None:
        """Most of what has depth is about to come too near to be seen. None without depth."""
        pyramid = self._pyramid
        return pyramid.typical_depth < 2 * thresholds.NEAR_RANGE if pyramid.has_depth else None

    def mask(self, chosen: np.ndarray) -> np.ndarray:
        """(H, W) the pixels of the chosen surfaces."""
        return np.append(chosen, False)[self._labels]

    def on_floor(self, T_base_camera: np.ndarray) -> np.ndarray:
        """(N,) those that lie mostly in the plane that the base stands on."""
        depth = self._texels[..., 1]
        v, u = np.ogrid[: depth.shape[0], : depth.shape[1]]
        by_u, by_v, by_depth, height = lifting(self.camera, T_base_camera)[2]
        heights = depth * (by_u * u + by_v * v + by_depth) + height
        return self.shares(np.abs(heights) < LEVEL_TOLERANCE) > 0.5

    def shares(self, mask: np.ndarray) -> np.ndarray:
        """(N,) how much of each surface lies in the mask."""
        return np.bincount(self._labels[mask] + 1, minlength=len(self) + 1)[1:] / self.sizes

    def overlaps(
        self, earlier: "Surfaces", T_earlier_now: np.ndarray, seconds: float
    ) -> np.ndarray:
        """(N, earlier N) the pixels of each surface that continue each earlier one."""
        return self._view.overlaps(earlier._view, T_earlier_now, thresholds.MOVER_SPEED * seconds)

    def intruders(self, earlier: Mapping["Surfaces", np.ndarray]) -> np.ndarray | None:
        """(H, W) the patches that lie where earlier views, each given with T_earlier_now, saw free
        space. None if they are too small to matter."""
        views = [(view._lens, T, view._bounds) for view, T in earlier.items()]
        found, count = native.intruders(
            self._texels, self._lens, views, thresholds.MAX_SEEN_THROUGH
        )
        if count <= self._least:
            return None
        opened = cv2.morphologyEx(found, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        return opened.view(bool) if cv2.countNonZero(opened) > self._least else None

    def fit(
        self,
        keyframe: "Surfaces",
        starts: list[np.ndarray],
        seconds: float,
        noise: Any,
        gain: float,
        shared_error: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The four arrays of `SurfaceFits`, about the first of the `starts`, which are guesses of
        T_keyframe_camera. `shared_error` is the (6, 6) covariance that timing and calibration add
        to every surface's fit."""
        return self._view.fit(
            keyframe._view,
            starts,
            thresholds.MOVER_SPEED * seconds,
            noise,
            gain,
            thresholds.SURFACE_OBSERVABILITY,
            thresholds.SURFACE_BIAS,
            shared_error,
        )

    @cached_property
    def _texels(self) -> np.ndarray:
        return self._pyramid.texels(self._pyramid.check_level).copy()

    @cached_property
    def _view(self) -> Any:
        return native.SurfaceView(
            self._texels, self._lens, thresholds.CREASE, thresholds.JUMP, self._least
        )

    @cached_property
    def _labels(self) -> np.ndarray:
        return self._view.labels()

    @cached_property
    def _bounds(self) -> np.ndarray:
        """(H, W, 2) the depths between which what stands still may lie, given a pose's errors."""
        depth, window = self._texels[..., 1].copy(), disc(thresholds.POSE_SLACK)
        nearest = cv2.erode(np.where(depth > 0, depth, np.inf), window)
        margin = thresholds.INTRUSION_MARGIN[0] + thresholds.INTRUSION_MARGIN[1] * depth * depth
        return cv2.merge(
            [np.where(depth > 0, nearest - margin, 0), cv2.dilate(depth, window) + margin]
        )
