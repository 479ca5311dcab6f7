"""What the tracker asks of the mapper, and what it gets back."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cbknn_slam_core.alignment.aligner import Reference
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.snapshot import MapSnapshot, OdomAnchor
from cbknn_slam_core.tracking.frames import DeskewedFrame


@dataclass(frozen=True, eq=False)
class TrackingSession:
    """A stretch of unbroken tracking. It starts at a known place, or founds a segment."""

    odom_anchor: OdomAnchor | None
    segment: int
    T_world_odom: np.ndarray
    levelled: bool = False


@dataclass(frozen=True)
class KeyframeJob:
    session: TrackingSession
    deskewed: DeskewedFrame
    frame: Frame
    """At full size, as taken."""
    camera: Camera
    motion: float
    """CB-KNN's gamma."""
    blind: float
    """Metres that the camera may have moved unseen since the last job."""
    still: bool
    """The camera has not moved to a new keyframe; this only keeps the map up to date."""
    read_only: bool
    T_ground_camera: np.ndarray | None
    """The mount, if the base is a wheeled one that stands on the floor."""


@dataclass(frozen=True)
class MapUpdate:
    session: TrackingSession
    stamp: float
    snapshot: MapSnapshot
    odom_anchor: OdomAnchor
    view: Reference | None
    """The map's render, placed in the odometry frame."""
    timing: np.ndarray
    confirmed_by: float | None
    """The stamp of the oldest keyframe that fixed this pose; None if none could."""
    trained: bool


class JobQueue(Protocol):
    @property
    def saturated(self) -> bool: ...

    def submit(self, job: KeyframeJob) -> None: ...
