"""What is remembered of each surface: how large it is, and when it last moved."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from cbknn_slam_core.alignment.surfaces import Surfaces
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.estimation import thresholds as limits


@dataclass(frozen=True)
class Scenery:
    surfaces: Surfaces
    extents: np.ndarray
    """(N,) in metres. A wall stays large when the camera is too near to see much of it."""
    moved_for: np.ndarray
    """(N,) seconds for which each has lately moved. One frame's verdict may be noise."""
    still_for: np.ndarray
    """(N,) seconds since then."""
    age: float = 0.0
    T_seen_now: np.ndarray = field(default_factory=lambda: np.eye(4))
    """The time and the camera's motion since the surfaces were seen."""

    @classmethod
    def of(cls, surfaces: Surfaces) -> "Scenery":
        never = np.zeros(len(surfaces))
        return cls(surfaces, surfaces.extents, never, never + np.inf)

    @cached_property
    def moving(self) -> np.ndarray:
        return self.still_for < np.minimum(2 * self.moved_for, limits.SETTLING_SECONDS)

    @cached_property
    def mobility(self) -> np.ndarray:
        """(N,) from 0 for what is part of the room, to 1 for what moves now."""
        sure = np.maximum(self.moving, np.minimum(self.moved_for / limits.SETTLING_SECONDS, 1))
        return sure * np.exp(self.still_for / -limits.MOVABLE_SECONDS)

    def costs(self, seconds: float) -> np.ndarray:
        """Of taking each for a mover. Small things move more often than large ones, and what has
        just moved is likely to move again."""
        least, per_metre, most = limits.SURFACE_COST
        shares = 1 - self.mobility + seconds / limits.FAULT_SECONDS
        return np.minimum(least + per_metre * self.extents, most) * shares

    @property
    def movable_share(self) -> float:
        """Of the image."""
        movable = (self.moved_for > limits.SETTLING_SECONDS) & (self.mobility > 0.1)
        return self._share(movable)

    def exposed_share(self, seconds: float) -> float:
        """Of the image: the surfaces that the last seconds have shown beyond doubt to move."""
        beyond = self.moved_for - limits.SETTLING_SECONDS / 2
        return self._share((self.still_for == 0) & (beyond >= 0) & (beyond < seconds))

    def followed(self, surfaces: Surfaces, T_earlier_now: np.ndarray, seconds: float) -> "Scenery":
        """Into the next frame."""
        if not (len(surfaces) and len(self.surfaces)):
            return Scenery.of(surfaces)
        seconds += self.age
        overlaps = surfaces.overlaps(self.surfaces, self.T_seen_now @ T_earlier_now, seconds)
        totals = overlaps.sum(1, keepdims=True)
        same = (2 * overlaps > totals) & (2 * overlaps > overlaps.sum(0))
        remembered = same @ self.extents * math.exp(-seconds / limits.EXTENT_SECONDS)
        order = np.argsort(-self.mobility)
        enough = overlaps[:, order].cumsum(1) > limits.MOVING_SHARE * totals
        parents, known = order[enough.argmax(1)], enough[:, -1]
        return Scenery(
            surfaces,
            np.maximum(surfaces.extents, remembered),
            self.moved_for[parents] * known,
            np.where(known, self.still_for[parents], np.inf),
        )

    def aged(self, T_earlier_now: np.ndarray, seconds: float) -> "Scenery":
        """Past a frame whose surfaces were not looked at."""
        age, still_for = self.age + seconds, self.still_for + seconds
        return replace(
            self, still_for=still_for, age=age, T_seen_now=self.T_seen_now @ T_earlier_now
        )

    def after(self, moved: np.ndarray, seconds: np.ndarray | float) -> "Scenery":
        """With this frame's verdict."""
        lately = self.moved_for * (self.still_for < limits.MOVABLE_SECONDS)
        moved_for = np.where(moved, lately + seconds, self.moved_for)
        still_for = np.where(moved, 0, self.still_for + seconds)
        return Scenery(self.surfaces, self.extents, moved_for, still_for)

    def _share(self, chosen: np.ndarray) -> float:
        camera = self.surfaces.camera
        return float(self.surfaces.sizes @ chosen) / (camera.width * camera.height)
