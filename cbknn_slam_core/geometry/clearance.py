"""Where the floor is in a robot's base frame, whose origin may be at an axle, and whose mount may
be stated a few degrees wrong."""

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.floor import (
    INVERSE_DEPTH_NOISE,
    LEVEL_TOLERANCE,
    Surfaces,
    floor_frame,
)

MAX_CLEARANCE = 0.6
"""Metres that a base's origin may lie above the floor, as on legs."""
MAX_MOUNT_ERROR = 0.07
"""Four degrees. A floor that slopes more against the base is a ramp."""
OWN_FLOOR_SHARE = 0.2
"""At least this share of the views shows the robot's own floor, and not one down a step."""
_LEAST_FOR_A_PLANE = 100
_REMEMBERED_PLANES = 200


class FloorUnderBase:
    """It is the highest level under the base. A fair sample of all views so far outvotes ramps,
    steps and reflections, however long the robot parks before one."""

    def __init__(self) -> None:
        self._planes: list[np.ndarray] = []
        self._measured, self._random = 0, np.random.default_rng(0)
        self._plane = np.array([0.0, 0, 1, 0])
        self._agreement = 1.0

    @property
    def steady(self) -> bool:
        """Whether the floor stays close under the base, as it does not under a drone."""
        return self._agreement >= 0.5

    def plane(self, T_base_camera: np.ndarray) -> np.ndarray:
        return self._plane @ T_base_camera

    def observe(self, depth: np.ndarray, camera: Camera, T_base_camera: np.ndarray) -> None:
        T_floor_camera = floor_frame(T_base_camera[2])
        surfaces = Surfaces.of(depth, camera, T_floor_camera)
        heights = surfaces.heights_under_camera
        under = np.minimum(heights, surfaces.centres[:, 2]) < LEVEL_TOLERANCE
        under &= surfaces.sizes >= _LEAST_FOR_A_PLANE
        if not under.any():
            return
        best = np.argmax(np.where(under, heights, -np.inf))
        close = heights[best] > -MAX_CLEARANCE
        self._agreement += 0.1 * (close - self._agreement)
        plane = np.r_[-surfaces.slopes[best], 1, -heights[best]]
        points = surfaces.points[surfaces.labels == best]
        noise = INVERSE_DEPTH_NOISE * points[:, 0].mean() * (T_floor_camera[2, 3] + plane[3])
        one_plane = np.std(points @ plane[:3]) < LEVEL_TOLERANCE / 8 + 2 * noise
        level = np.hypot(*plane[:2]) < MAX_MOUNT_ERROR and heights[best] < LEVEL_TOLERANCE
        if close and one_plane and level:
            self._learn(plane @ T_floor_camera @ se3.inverse(T_base_camera))

    def _learn(self, plane: np.ndarray) -> None:
        self._measured += 1
        if len(self._planes) < _REMEMBERED_PLANES:
            self._planes.append(plane)
        elif (slot := self._random.integers(self._measured)) < _REMEMBERED_PLANES:
            self._planes[slot] = plane
        planes = np.array(self._planes)
        highest = np.sort(planes[:, 3])[int(OWN_FLOOR_SHARE * len(planes))]
        median = np.median(planes[np.abs(planes[:, 3] - highest) < LEVEL_TOLERANCE], axis=0)
        self._plane = median / np.linalg.norm(median[:3])
