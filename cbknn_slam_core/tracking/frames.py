"""A frame on its way through the front end."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.alignment.pyramid import Image, Pyramid, masked_exactly
from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.alignment.surfaces import Surfaces, disc
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.tracking.keyframe_policy import Role


@dataclass(frozen=True)
class PreprocessedFrame:
    """A frame at working resolution, as taken."""

    frame: Frame
    image: Image
    pyramid: Pyramid
    surfaces: Surfaces
    """Of the whole image, whatever is masked."""
    hidden: float = 0.0
    """The share of the image that is masked."""

    def without(self, backend: Backend, movers: np.ndarray | None) -> "PreprocessedFrame":
        """With negative depth around these pixels of the check level, which masks them."""
        if movers is None or not movers.any():
            return self
        (height, width), scale = self.image.depth.shape, 2**self.pyramid.check_level
        mask = cv2.dilate(
            cv2.morphologyEx(movers.view(np.uint8), cv2.MORPH_CLOSE, disc(2)), disc(1)
        )
        mask = mask.repeat(scale, 0).repeat(scale, 1)
        mask = np.pad(mask, [(0, height - mask.shape[0]), (0, width - mask.shape[1])], "edge")
        image = masked_exactly(self.image, mask)
        pyramid = Pyramid.of_image(backend, image)
        return PreprocessedFrame(self.frame, image, pyramid, self.surfaces, movers.mean())


@dataclass(frozen=True)
class Motion:
    stamp: float
    T_odom_camera: np.ndarray
    velocity: np.ndarray

    def velocity_to(self, stamp: float, T_odom_camera: np.ndarray) -> np.ndarray:
        seconds = max(stamp - self.stamp, 0.005)
        return se3.log(se3.inverse(self.T_odom_camera) @ T_odom_camera) / seconds


@dataclass(frozen=True)
class TrackedFrame:
    """A frame with a pose."""

    current: PreprocessedFrame
    motion: Motion
    role: Role
    firm: bool
    """The camera itself has fixed it, convincingly and in all six directions."""
    has_velocity: bool = True

    @property
    def keyframe(self) -> bool:
        return self.role is Role.KEYFRAME


@dataclass(frozen=True)
class DeskewedFrame:
    """A tracked frame with its shutter undone, ready to be a reference or to enter the map."""

    stamp: float
    image: Image
    pyramid: Pyramid
    shutter: ShutterMotion
    T_odom_camera: np.ndarray
