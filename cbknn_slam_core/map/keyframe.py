"""A kept keyframe. It never changes, so other threads may hold it; the mapper replaces it."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.map.archive import Original
from cbknn_slam_core.map.compressed_pair import CompressedPair

OUTLINE_SIZE = (32, 24)


@dataclass(frozen=True, eq=False)
class Keyframe:
    id: int
    stamp: float
    image: Image
    """On the host, at working resolution, with the rolling shutter undone."""
    shutter: ShutterMotion
    features: Features
    original: Original | None = None
    """The frame as the camera gave it, unless there was no room for it."""
    thinning: int = 0
    """How often it and its Gaussians have been halved in resolution, to save memory."""
    outdated: bool = False
    """Something has since arrived where it saw free space."""

    def pyramid(self, backend: Backend) -> Pyramid:
        return Pyramid.of_image(backend, self.image).as_reference(backend)

    @property
    def mask(self) -> np.ndarray:
        """(H, W): where it shows something that was passing, or has since gone."""
        return self.image.depth < 0

    @cached_property
    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """A tiny image of the farthest depth around each pixel, and its fx, fy, cx, cy, measured
        from the image's corner."""
        camera, (width, height) = self.image.camera, OUTLINE_SIZE
        x, y = width / camera.width, height / camera.height
        window = np.ones((int(1.5 / y) + 1, int(1.5 / x) + 1), np.uint8)
        farthest = cv2.dilate(self.image.depth, window)
        intrinsics = camera.fx * x, camera.fy * y, (camera.cx + 0.5) * x, (camera.cy + 0.5) * y
        depth = cv2.resize(farthest, OUTLINE_SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
        return depth, np.array(intrinsics)

    @cached_property
    def compressed(self) -> CompressedPair:
        """Made at the first save, and kept for the next."""
        return CompressedPair.of(self.image.camera, self.image.rgb, self.image.depth)

    @cached_property
    def bytes(self) -> int:
        """With room for the compressed copy and the features' words and their index."""
        return 8 * self.image.depth.size + 144 * len(self.features) + 6000
