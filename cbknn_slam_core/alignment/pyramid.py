"""Frames at the working resolution, and their pyramids."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from cbknn_slam_core.alignment.thresholds import MIN_DEPTH_SHARE, NEAR_RANGE, SOLID_SILHOUETTE
from cbknn_slam_core.backend.arrays import (
    CPU,
    Array,
    Device,
    address,
    device_of,
    library,
    on_card,
    to_host,
)
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import Backend, native, native_camera
from cbknn_slam_core.backend.transfers import Download, moved_to, on_host, request, upload
from cbknn_slam_core.config import DepthConfig
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera

COARSEST_FOCAL_LENGTH = 32
"""In pixels. Levels are chosen by angular resolution, so that they suit any camera."""
MIN_SIDE = 8
MASKED = -1.0
"""The depth of a pixel that shows something passing or gone, and teaches the map nothing."""

_host = functools.cache(lambda: Backend(CPU))


def working_images(frame: Frame, factor: int, limits: DepthConfig) -> tuple[np.ndarray, np.ndarray]:
    """Colour and depth binned by `factor`, as new arrays; unusable depth becomes zero."""
    height, width = (side // factor for side in frame.depth.shape)
    whole_blocks = frame.rgb[: height * factor, : width * factor]
    rgb = cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA)
    full, depth = (
        np.ascontiguousarray(frame.depth, np.float32),
        np.empty((height, width), np.float32),
    )
    with _host().running():
        _host().kernels.bin_depth(
            address(full),
            full.shape[1],
            factor,
            limits.min,
            limits.max,
            address(depth),
            width,
            height,
        )
    return rgb, depth


def without_near_rims(depth: np.ndarray) -> np.ndarray:
    """Masked where something near meets a hole. The camera's least range ends there, so the edge
    that the image shows is not one of the surface, and does not move with it."""
    near = ((depth > 0) & (depth <= NEAR_RANGE)).view(np.uint8)
    if not cv2.countNonZero(near):
        return depth
    reach = np.ones((1 + 2 * (len(depth) // 40),) * 2, np.uint8)
    holes = cv2.morphologyEx((depth == 0).view(np.uint8), cv2.MORPH_OPEN, reach)
    rims = np.logical_and(cv2.dilate(holes, reach), cv2.dilate(near, reach))
    return np.where(rims, np.float32(MASKED), depth)


@dataclass(frozen=True)
class Image:
    """Colour and depth as the kernels read them."""

    camera: Camera
    color: Array
    """(3, H, W) uint8."""
    depth: Array
    """(H, W) metres; 0 is unknown, and a negative depth is masked."""

    @classmethod
    def of(cls, camera: Camera, rgb: np.ndarray, depth: np.ndarray, device: Device) -> "Image":
        color = np.empty((3, *rgb.shape[:2]), rgb.dtype)
        cv2.split(rgb, list(color))
        return cls(camera, moved_to(color, device), moved_to(depth, device))

    def to(self, device: Device) -> "Image":
        if device == CPU:
            self.request()
        return Image(self.camera, moved_to(self.color, device), moved_to(self.depth, device))

    def request(self) -> None:
        """The host will soon read it."""
        request(self.color)
        request(self.depth)

    @property
    def rgb(self) -> np.ndarray:
        return cv2.merge(list(on_host(self.color)))

    def addresses(self, backend: Backend) -> tuple[int, int]:
        pixels = self.camera.width * self.camera.height
        color = backend.address(self.color, 3 * pixels, "uint8")
        return color, backend.address(self.depth, pixels)


def masked_like(image: Image, other: Image) -> Image:
    """Masked wherever another size of the same view is."""
    mask = on_host(other.depth) < 0
    return masked(image, mask) if mask.any() else image


def masked(image: Image, mask: np.ndarray) -> Image:
    """The mask, of any size, is widened by one of its own pixels."""
    mask = cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8))
    size = image.camera.width, image.camera.height
    return masked_exactly(image, cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT))


def masked_exactly(image: Image, mask: np.ndarray) -> Image:
    """The mask has the image's size."""
    hidden = upload(mask > 0, device_of(image.depth))
    return Image(image.camera, image.color, library(hidden).where(hidden, MASKED, image.depth))


class _Layout:
    """The levels of a camera's pyramids, finest first."""

    def __init__(self, camera: Camera) -> None:
        cameras = [camera]
        while (
            cameras[-1].fx > math.sqrt(2) * COARSEST_FOCAL_LENGTH
            and min(cameras[-1].width, cameras[-1].height) >= 2 * MIN_SIDE
        ):
            cameras.append(cameras[-1].binned(2))
        self.cameras, self.lenses = tuple(cameras), [native_camera(each) for each in cameras]
        self.starts = [0, *itertools.accumulate(each.width * each.height for each in cameras)]
        self.samples = native.surface_samples(self.lenses[0], len(cameras))


_layout = functools.lru_cache(maxsize=16)(_Layout)


class Pyramid:
    """Intensity and depth at halving resolutions, with the gradients and normals of a reference."""

    def __init__(self, backend: Backend, camera: Camera) -> None:
        self._layout = layout = _layout(camera)
        self.cameras, self.levels = layout.cameras, len(layout.cameras)
        self.check_level = max(self.levels - 2, 0)
        """Where results are judged: coarse enough that noise and blur matter little."""
        self._texels = backend.empty(layout.starts[-1], 2)
        self._surface = backend.empty(layout.samples, native.SURFACE_PLANES)
        self._surface_level = self.levels
        self._on_host: tuple[int, Download] | None = None
        self.native: Any = native.Pyramid(
            address(self._texels), address(self._surface), layout.lenses[0]
        )

    @classmethod
    def of_image(cls, backend: Backend, image: Image) -> "Pyramid":
        pyramid, image = cls(backend, image.camera), image.to(backend.device)
        backend.kernels.pyramid_of_image(*image.addresses(backend), pyramid.native, pyramid.levels)
        return pyramid

    @classmethod
    def of_render(cls, backend: Backend, render: Array, camera: Camera) -> "Pyramid":
        pyramid = cls(backend, camera)
        planes = backend.address(render, 5 * camera.width * camera.height)
        backend.kernels.pyramid_of_render(planes, SOLID_SILHOUETTE, pyramid.native, pyramid.levels)
        pyramid.request(pyramid.check_level)
        return pyramid.as_reference(backend)

    def as_reference(self, backend: Backend, finest_level: int = 0) -> "Pyramid":
        """Do this before other threads share the pyramid."""
        if finest_level < self._surface_level:
            backend.kernels.add_surface(self.native, finest_level, self._surface_level)
            self._surface_level = finest_level
        return self

    @cached_property
    def points(self) -> np.ndarray:
        """(N, 3): a few hundred points of the scene, in the camera frame."""
        depth = self.texels(self.levels - 1)[::2, ::2, 1]
        v, u = np.nonzero(depth)
        return self.cameras[-1].backproject(2 * u, 2 * v, depth[v, u])

    @property
    def has_depth(self) -> bool:
        return self._depth_summary[0] > MIN_DEPTH_SHARE

    @property
    def typical_depth(self) -> float:
        return self._depth_summary[1]

    def surface_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Of a reference's coarsest level: points (N, 3), and their normals toward the camera."""
        camera = self.cameras[-1]
        planes = to_host(self._surface[-camera.width * camera.height :])
        planes = planes.reshape(native.SURFACE_PLANES, camera.height, camera.width).astype(float)
        v, u = np.nonzero(planes[-3:].any(axis=0))
        return camera.backproject(u, v, planes[0, v, u]), -planes[-3:, v, u].T

    def request(self, level: int) -> tuple[int, Download]:
        """The host will soon read from this level up. Returns the finest that it can."""
        known = self._on_host
        if known is None or level < known[0]:
            level = level if on_card(self._texels) else 0
            known = self._on_host = level, Download(self._texels[self._layout.starts[level] :])
        return known

    def texels(self, level: int) -> np.ndarray:
        """(H, W, 2) intensity and depth, on the host."""
        (finest, download), camera = self.request(level), self.cameras[level]
        start, end = (
            x - self._layout.starts[finest] for x in self._layout.starts[level : level + 2]
        )
        return download.result()[start:end].reshape(camera.height, camera.width, 2)

    @cached_property
    def _depth_summary(self) -> tuple[float, float]:
        return native.depth_summary(self.texels(self.levels - 1), self._layout.lenses[-1])
