"""The floor of a map made without a robot: the lowest level that its keyframes agree on."""

from collections.abc import Iterable

import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.floor import MAX_SLOPE, Surfaces, floor_frame
from cbknn_slam_core.navigation.thresholds import (
    DEEPEST_FLOOR,
    HAND_HELD_TOLERANCE,
    LEAST_FOR_A_LEVEL,
)


def drop_to_lowest_level(depth: np.ndarray, camera: Camera, up: np.ndarray) -> float | None:
    """How far under the camera the lowest level surface in view lies."""
    surfaces = Surfaces.of(depth, camera, floor_frame(np.r_[up, 0]))
    drops = -surfaces.centres[:, 2]
    level = (surfaces.sizes >= LEAST_FOR_A_LEVEL) & (np.hypot(*surfaces.slopes.T) < MAX_SLOPE)
    drops = drops[level & (drops > 0)]
    if not len(drops):
        return None
    plausible = drops[drops < DEEPEST_FLOOR]
    return float(plausible.max() if len(plausible) else drops.min())


def floor_height(levels: Iterable[float]) -> float | None:
    """The few keyframes that looked down a stair are outvoted."""
    known = np.sort(list(levels))
    if len(known) == 0:
        return None
    lowest = known[len(known) // 10]
    return float(np.median(known[np.abs(known - lowest) < HAND_HELD_TOLERANCE]))
