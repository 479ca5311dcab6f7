"""An upright plane, or a stretch of one, as seen from above."""

from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.navigation.mirrors.thresholds import DEPTH_MARGIN, SAME_ANGLE, SAME_OFFSET


@dataclass(frozen=True, eq=False)
class Glass:
    origin: np.ndarray
    """x and y of a point on it."""
    angle: float
    """Of the normal, which points into the glass."""
    right: float = 0.0
    left: float = 0.0
    """Its ends, in metres to the left of the origin."""

    @classmethod
    def between(cls, left: np.ndarray, right: np.ndarray) -> "Glass":
        x, y = left - right
        return cls((left + right) / 2, np.arctan2(-x, y))

    @property
    def axes(self) -> np.ndarray:
        """Rows: into the glass, and to the left."""
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    @property
    def ends(self) -> np.ndarray:
        return self.origin + np.outer([self.right, self.left], self.axes[1])

    def local(self, points: np.ndarray) -> np.ndarray:
        """(2, ...): how far the points (..., 2) are behind it, and to the left of its origin."""
        return np.moveaxis((points - self.origin) @ self.axes.T, -1, 0)

    def distance(self, points: np.ndarray) -> np.ndarray:
        behind, along = self.local(points)
        return np.hypot(behind, along - np.clip(along, self.right, self.left))

    def spanning(self, right: float, left: float) -> "Glass":
        return replace(self, right=float(right), left=float(left))

    def moved(self, T: np.ndarray, height: float) -> "Glass":
        """By the correction (4, 4) of a pose at that height."""
        x, y = T[:2, :2] @ self.axes[0]
        return replace(self, origin=T[:2] @ np.r_[self.origin, height, 1], angle=np.arctan2(y, x))

    def holds(self, other: "Glass") -> bool:
        """Whether the other's origin is on it, and they face the same way."""
        parallel = np.cos(self.angle - other.angle) > np.cos(SAME_ANGLE)
        return bool(parallel and self.distance(other.origin) < SAME_OFFSET)

    def is_crossed(self, ways: np.ndarray) -> bool:
        """By any of the straight moves (N, 2, 2), from a first point to a second."""
        behind, along = self.local(ways)
        crosses = (behind[:, 0] < 0) != (behind[:, 1] < 0)
        (start, end), (first, last) = behind[crosses].T, along[crosses].T
        places = first + (last - first) * start / (start - end)
        return bool(((places > self.right) & (places < self.left)).any())

    def shows(self, eye: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Which of the points (..., 2) an eye before it sees through it."""
        (start, aside), (behind, along) = self.local(eye), self.local(points)
        crossing = aside + (along - aside) * start / np.minimum(start - behind, -1e-9)
        return (start < 0) & (behind > 0) & (crossing >= self.right) & (crossing <= self.left)


def margin(depth: np.ndarray) -> np.ndarray:
    return DEPTH_MARGIN[0] + DEPTH_MARGIN[1] * depth**2
