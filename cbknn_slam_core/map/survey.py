"""What the grid needs beside a keyframe: the latest depth from near it, and where the robot drove.

All of it is in the keyframe's frame, so it follows every correction of the graph.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from cbknn_slam_core.alignment.pyramid import MASKED
from cbknn_slam_core.backend.caching import cached_property
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.compressed_pair import UNITS_PER_METRE, millimetres

GLANCE_WIDTH = 160
MAX_GLANCES, GLANCE_SPACING = 10, 0.15
"""Metres. A hazard may show over a short stretch only, so each place keeps its latest view."""
MAX_TRAIL = 256
REACH = 30.0
"""Metres from its keyframe past which a survey holds nothing: the grid must span them."""
SAME_PLACE = 0.05
"""Metres within which a step of the trail replaces an earlier one."""
BLIND = -1
"""The order of a step that rests on dead reckoning: before all else, so it clears no obstacle."""
STEP = np.dtype([("base", "<f8", 3), ("camera", "<f8", 3), ("order", "<f8")])
_MASKED = 1


@dataclass(frozen=True, eq=False)
class Glance:
    """The depth of a keyframe that was not kept."""

    order: int
    """Counts up through the life of a map, whatever its clocks read: later evidence wins."""
    millimetres: np.ndarray
    """(H, W) uint16; 0 is unknown, and 1 is masked."""
    camera: Camera
    T_keyframe_camera: np.ndarray
    floor: np.ndarray | None
    """The plane that the robot stood on, in the camera's frame. None for a hand-held camera."""

    @staticmethod
    def packed(depth: np.ndarray) -> np.ndarray:
        return np.where(depth < 0, np.uint16(_MASKED), millimetres(depth))

    @cached_property
    def viewpoint(self) -> bytes:
        """The same for glances from about one place, in about one direction."""
        direction, position = self.T_keyframe_camera[:3, 2:].T
        return np.rint([2 * direction, position / GLANCE_SPACING]).astype(int).tobytes()

    @property
    def depth(self) -> np.ndarray:
        """In metres, and negative where it is masked."""
        metres = self.millimetres / np.float32(UNITS_PER_METRE)
        return np.where(self.millimetres == _MASKED, np.float32(MASKED), metres)


@dataclass(frozen=True, eq=False)
class Survey:
    """It never changes; the mapper replaces it."""

    order: int = 0
    floor: np.ndarray | None = None
    """As a glance's, for the keyframe's own image."""
    glances: tuple[Glance, ...] = ()
    trail: np.ndarray = field(default_factory=lambda: np.zeros(0, STEP))

    @cached_property
    def bytes(self) -> int:
        return self.trail.nbytes + sum(glance.millimetres.nbytes for glance in self.glances)

    @property
    def latest(self) -> int:
        orders = self.order, *(glance.order for glance in self.glances)
        return int(self.trail["order"].max(initial=max(orders)))

    def with_glance(self, new: Glance) -> "Survey":
        if se3.distance(new.T_keyframe_camera) >= REACH:
            return self
        glances = *self.glances, new
        latest = {glance.viewpoint: glance for glance in glances}
        kept = [x for x in glances if x in glances[-2:] or latest[x.viewpoint] is x]
        return replace(self, glances=tuple(kept[-MAX_GLANCES:]))

    def thinned(self) -> "Survey":
        return replace(self, glances=self.glances[-2:]) if len(self.glances) > 2 else self

    def with_step(self, base: np.ndarray, camera: np.ndarray, order: int) -> "Survey":
        if np.abs([base, camera]).max() >= REACH:
            return self
        trail = self.trail
        moved = np.linalg.norm([trail["base"] - base, trail["camera"] - camera], axis=2).max(0)
        trail = np.append(trail[moved > SAME_PLACE], np.array((base, camera, order), STEP))
        return replace(self, trail=trail[-MAX_TRAIL:])
