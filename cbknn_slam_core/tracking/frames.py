"""A frame on its way through the front end."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.alignment.quality import Observability
from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.estimation.motion import Motion
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.tracking.keyframe_policy import Role


@dataclass(frozen=True)
class PreprocessedFrame:
    """A frame at working resolution, as taken."""

    frame: Frame
    image: Image
    pyramid: Pyramid


@dataclass(frozen=True)
class TrackedFrame:
    """A frame with a pose."""

    current: PreprocessedFrame
    motion: Motion
    observability: Observability
    role: Role
    convincing: bool = True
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
