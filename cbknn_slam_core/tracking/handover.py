"""What the tracker asks of the mapper, and what it gets back."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import numpy as np

from cbknn_slam_core.alignment.aligner import Reference
from cbknn_slam_core.estimation.attitude import Attitude
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.snapshot import MapSnapshot, OdomAnchor
from cbknn_slam_core.tracking.frames import DeskewedFrame


@dataclass(frozen=True, eq=False)
class TrackingSession:
    """A stretch of unbroken odometry. It starts at a known place, or founds a segment."""

    odom_anchor: OdomAnchor | None
    """Where it starts, or is thought to if it founds a segment. None if nothing is known."""
    founds: bool
    segment: int
    T_world_odom: np.ndarray
    covariance: np.ndarray
    """Of its first pose relative to the anchor, as a twist in the world frame."""
    drift: np.ndarray
    T_revised_odom: np.ndarray
    """Both are the estimator's, at its first pose."""
    levelled: bool = False
    find_level: bool = False
    """No sensor gave the map its level, so the keyframes may correct it."""
    verified: bool = True


@dataclass(frozen=True)
class Estimate:
    """What the estimator knew at a frame, beside the pose."""

    drift: np.ndarray
    T_revised_odom: np.ndarray
    doubtful: bool
    """The sensors allow another explanation of the motion, so the pose must not edit the map."""
    sure: bool
    """Wheels and IMU both bear out the last step, or the camera was outvoted on it."""
    gaps: int
    """Counts the weak links in the camera's chain of poses, such as a spell of dead reckoning."""
    ramps: int
    """Changes while the base is off the level."""
    has_odometry: bool
    attitude: Attitude | None
    T_ground_camera: np.ndarray | None
    imu_faulty: bool


@dataclass(frozen=True)
class KeyframeJob:
    session: TrackingSession
    deskewed: DeskewedFrame
    frame: Frame
    """At full size, as taken."""
    camera: Camera
    motion: float
    """CB-KNN's gamma."""
    estimate: Estimate
    still: bool
    """The camera has not moved to a new keyframe; this only keeps the map up to date."""
    read_only: bool
    passed: tuple[np.ndarray, ...] = ()
    """T_odom_camera along the way from the last job, if that was long, as in darkness."""

    @property
    def T_ground_camera(self) -> np.ndarray | None:
        """The mount, if the base is a wheeled one that stands on the floor."""
        return self.estimate.T_ground_camera


class Standing(Enum):
    """What the map says of a job's pose."""

    CONFIRMED = auto()
    UNSEEN = auto()
    """Nothing for or against: the pose rests on the tracker, which can be trusted."""
    UNVERIFIED = auto()
    """The pose may be wrong, and must not edit the map."""
    LOST = auto()
    """The map has contradicted it for so long that it is given up."""


@dataclass(frozen=True)
class MapUpdate:
    session: TrackingSession
    stamp: float
    estimate: Estimate
    snapshot: MapSnapshot
    odom_anchor: OdomAnchor
    standing: Standing
    covariance: np.ndarray
    """Of the pose relative to the anchor, as a twist in the world frame."""
    view: Reference | None
    """The map's render, placed in the odometry frame."""
    timing: np.ndarray
    trained: bool


class JobQueue(Protocol):
    def saturated(self, keyframe: bool) -> bool: ...

    def count_dropped(self, keyframes: int) -> None: ...

    def submit(self, job: KeyframeJob) -> None: ...
