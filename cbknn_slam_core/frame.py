"""What goes into the system for each image pair, and what comes out."""

import math
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

MAX_DEPTH_LAG = 1.0


@dataclass(frozen=True)
class Frame:
    stamp: float
    """Seconds; the colour image's."""
    rgb: np.ndarray
    """(H, W, 3) uint8."""
    depth: np.ndarray
    """(H, W) float32 metres, aligned to colour. Zero, negative and non-finite mean unknown."""
    depth_stamp: float | None = None
    """When the depth image was taken, if not at `stamp`."""
    T_odom_camera: np.ndarray | None = None
    """(4, 4) pose from external odometry, in any fixed frame. Only its changes count."""
    R_gyro_camera: np.ndarray | None = None
    """(3, 3) integrated gyro attitude, in any fixed frame. Only its changes count."""
    acceleration: np.ndarray | None = None
    """(3,) the accelerometer's mean since the last frame, in m/s² along the camera's axes. It
    points up at rest (REP 145)."""
    T_base_camera: np.ndarray | None = None
    """(4, 4) the mount on a robot at this stamp. The base's x is ahead and its z up."""

    def check(self, camera: Camera) -> None:
        size = (camera.height, camera.width)
        if self.rgb.shape != (*size, 3) or self.rgb.dtype != np.uint8:
            raise InputError(
                f"colour must be {(*size, 3)} uint8, not {self.rgb.shape} {self.rgb.dtype}"
            )
        if self.depth.shape != size or self.depth.dtype.kind != "f":
            raise InputError(
                f"depth must be {size} float metres, not {self.depth.shape} {self.depth.dtype}"
            )
        if not (math.isfinite(self.stamp) and abs(self.depth_lag) <= MAX_DEPTH_LAG):
            raise InputError(
                f"stamps must be finite and within {MAX_DEPTH_LAG:g} s of each other, "
                f"not {self.stamp} and {self.depth_stamp}"
            )
        for pose in (self.T_odom_camera, self.T_base_camera):
            if pose is not None:
                se3.checked(pose)
        if self.acceleration is not None and not (
            np.shape(self.acceleration) == (3,) and np.isfinite(self.acceleration).all()
        ):
            raise InputError("an acceleration must be three finite numbers")
        if self.R_gyro_camera is not None:
            se3.checked(se3.compose(self.R_gyro_camera, np.zeros(3)))

    @property
    def depth_lag(self) -> float:
        return 0.0 if self.depth_stamp is None else self.depth_stamp - self.stamp


class State(str, Enum):
    TRACKING = "tracking"
    DEGRADED = "degraded"
    LOST = "lost"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Result:
    stamp: float
    state: State
    T_world_camera: np.ndarray | None = None
    """(4, 4) pose in the map. None when lost, and in a segment not yet joined to the map."""
    T_odom_camera: np.ndarray | None = None
    """(4, 4) pose that drifts but never jumps. None when lost."""
    covariance: np.ndarray | None = None
    """(6, 6) of the pose's error in the camera frame: translation, then rotation."""
    velocity: np.ndarray | None = None
    """(6,) in the camera frame: m/s, then rad/s."""
    keyframe: bool = False
    velocity_covariance: np.ndarray | None = None
    """(6, 6) of `velocity`."""


@dataclass(frozen=True)
class SensorReport:
    used: tuple[str, ...] = ("camera",)
    """Of "camera", "odometry", "gyro", "gravity" and "ground"."""
    errors: dict[str, float] = field(default_factory=dict)
    """The sensors' estimated errors, by names that end in their units."""
    faults: tuple[str, ...] = ()
    """One line for each fault found so far, with its fix."""
