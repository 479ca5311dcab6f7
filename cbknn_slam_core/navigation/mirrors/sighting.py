"""A mirror as one keyframe's surroundings show it, and what all the views near it say of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.navigation.evidence import View
from cbknn_slam_core.navigation.mirrors import thresholds as limit
from cbknn_slam_core.navigation.mirrors.glass import Glass
from cbknn_slam_core.navigation.mirrors.opening import (
    STRIPS,
    faces,
    opening_around,
    rays_at,
    strip_of,
)
from cbknn_slam_core.navigation.mirrors.own_image import is_missing
from cbknn_slam_core.navigation.mirrors.search import CONFLICTS, MATCHES, Comparisons
from cbknn_slam_core.navigation.mirrors.thresholds import LEAST_EVIDENCE, STRIP
from cbknn_slam_core.navigation.thresholds import STALE_SHIFT


@dataclass(frozen=True)
class _Reading:
    """What one view says of a plane."""

    eye: np.ndarray
    """Where it stood, in the plane's frame."""
    rays: np.ndarray
    own_image: tuple[float, bool] | None


class Sighting:
    def __init__(self, glass: Glass, anchor: int, T_world_anchor: np.ndarray) -> None:
        self.anchor, self._T_world_anchor = anchor, T_world_anchor.copy()
        self.glass = glass
        """The plane. Its origin is a point that the mirror must hold."""
        self.evidence = 0.0
        self._tiles = np.zeros((2, STRIPS))
        """In each strip: the tiles that conflict with their reflections, and all that were seen."""
        self._readings: dict[View, _Reading] = {}

    def follow(self, T_world_anchor: np.ndarray) -> None:
        correction = T_world_anchor @ se3.inverse(self._T_world_anchor)
        self.glass = self.glass.moved(correction, self._T_world_anchor[2, 3])
        self._T_world_anchor = T_world_anchor.copy()

    def count(self, found: Comparisons) -> None:
        strips = strip_of(found.along)
        self._tiles += [np.bincount(strips, x, STRIPS) for x in (found.verdicts == CONFLICTS, None)]

    def opening(self, views: Sequence[View]) -> tuple[Glass, bool]:
        self._readings = {view: self._read(view) for view in views if faces(self.glass, view)}
        rays = (each.rays for each in self._readings.values())
        return opening_around(self.glass, rays, self._tiles)

    def mirror(self, views: Sequence[View], ways: np.ndarray) -> Glass | None:
        """None if it is no mirror. `ways` (N, 2, 2) are the ends of the moves made near it."""
        opening, _ = self.opening(views)
        narrow = opening.left - opening.right < limit.WIDTH[0]
        if narrow or opening.is_crossed(ways) or self._shows_no_robot(opening):
            return None
        return opening.spanning(opening.right - STRIP, opening.left + STRIP)

    def _read(self, view: View) -> _Reading:
        eye, known = self.glass.local(view.T_world_camera[:2, 3]), self._readings.get(view)
        if known and np.abs(known.eye - eye).max() < STALE_SHIFT:
            return known
        return _Reading(eye, rays_at(self.glass, view), is_missing(self.glass, view))

    def _shows_no_robot(self, opening: Glass) -> bool:
        """By the latest views that would have shown it. So a mirror that has gone is cleared."""
        readings = sorted(self._readings.items(), key=lambda pair: pair[0].order)
        looks = [each.own_image for _, each in readings if each.own_image]
        right, left = opening.right + STRIP, opening.left - STRIP
        latest = [missing for along, missing in looks if right < along < left]
        latest = latest[-limit.LATEST_LOOKS :]
        return 2 * sum(latest) > len(latest)


def evidence_of(found: Comparisons, places: int, opening: Glass) -> float:
    """By the tiles seen in an opening, and the distances at which the robot saw itself."""
    inside = (found.along > opening.right) & (found.along < opening.left)
    matching, conflicts = (inside & (found.verdicts == each) for each in (MATCHES, CONFLICTS))
    squares = len(np.unique(np.floor(found.originals[matching] / limit.PLACE), axis=0))
    patterns = squares * max(1 - conflicts.sum() / max(matching.sum(), 1) / 2, 0)
    return patterns + LEAST_EVIDENCE * max(places - 1, 0) / (limit.LEAST_PLACES - 1)
