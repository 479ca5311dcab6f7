"""A frame on its way through the front end."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.tracking.keyframe_policy import Role


@dataclass(frozen=True)
class PreprocessedFrame:
    """A frame at working resolution, as taken."""

    frame: Frame
    image: Image
    pyramid: Pyramid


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
