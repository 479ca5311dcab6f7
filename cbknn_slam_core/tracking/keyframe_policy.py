"""Where a keyframe is chosen."""

import math
from enum import Enum, auto

import numpy as np

from cbknn_slam_core.config import TrackingConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.tracking.thresholds import KEYFRAME_OVERLAP, REFRESH_SECONDS


class Role(Enum):
    ORDINARY = auto()
    KEYFRAME = auto()
    """The tracker's next reference, and a job for the mapper."""
    REFRESH = auto()
    """A job for the mapper from where the last one was, in case the scene has changed."""


def has_moved_on(T_keyframe_camera: np.ndarray, config: TrackingConfig) -> bool:
    return bool(
        se3.distance(T_keyframe_camera) >= config.keyframe_distance
        or se3.angle(T_keyframe_camera) >= math.radians(config.keyframe_angle)
    )


def is_due(T_keyframe_camera: np.ndarray, overlap: float, config: TrackingConfig) -> bool:
    """Whether the camera has left its keyframe behind."""
    return has_moved_on(T_keyframe_camera, config) or overlap < KEYFRAME_OVERLAP


def choose_role(
    T_keyframe_camera: np.ndarray,
    overlap: float,
    idle_seconds: float,
    has_depth: bool,
    config: TrackingConfig,
    outdated: bool = False,
) -> Role:
    """`overlap` is the share of the keyframe that the frame confirms; `idle_seconds` have passed
    since a frame was last chosen. A keyframe is `outdated` if things have moved since."""
    if not has_depth:
        return Role.ORDINARY
    if is_due(T_keyframe_camera, overlap, config) or outdated:
        return Role.KEYFRAME
    return Role.REFRESH if idle_seconds > REFRESH_SECONDS else Role.ORDINARY
