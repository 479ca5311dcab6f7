"""Keeps a map level by its keyframes, when no sensor says which way is up."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.levelling import level_pose
from cbknn_slam_core.geometry.vertical import NORMAL_NOISE, SAME_DIRECTION, Samples, find_vertical

MAX_VIEWS = 64
"""The newest keyframes that are weighed. A larger map that is levelled keeps its frame."""
_LEVEL_ENOUGH = np.radians(1)


class DepthImage(Protocol):
    @property
    def depth(self) -> np.ndarray: ...

    @property
    def camera(self) -> Camera: ...


class Leveller:
    """A level is taken when it is sure, and kept while it is the likeliest. The gap between the
    two keeps the map from flipping back and forth."""

    def __init__(self) -> None:
        self._samples: dict[int, Samples] = {}

    def due(self, ids: list[int]) -> bool:
        """Whether enough of these keyframes are new to be worth a review."""
        return 4 * len(set(ids[-MAX_VIEWS:]) - self._samples.keys()) > len(self._samples)

    def review(
        self,
        images: Mapping[int, DepthImage],
        poses: np.ndarray,
        levelled: bool,
        last: bool = False,
    ) -> tuple[np.ndarray | None, bool]:
        """T_new_old if the map must turn, and whether it is then levelled. `images` are the
        keyframes', oldest first, by their index in `poses`.

        A turn makes the pose jump, and up wanders by a degree or two with the surfaces in view. So
        until the `last` review, a levelled map turns only if it is off by more than that explains.
        """
        if len(images) < 2 or (levelled and len(images) > MAX_VIEWS):
            return None, levelled
        self._samples = {
            id: self._samples.get(id) or Samples.of(images[id].depth, images[id].camera)
            for id in list(images)[-MAX_VIEWS:]
        }
        found = find_vertical(list(self._samples.values()), poses[list(self._samples)])
        if found is None:
            return None, levelled
        if not found.sure:
            return None, bool(levelled and found.up[2] > SAME_DIRECTION)
        tolerance = NORMAL_NOISE if levelled and not last else _LEVEL_ENOUGH
        return (None if found.up[2] > np.cos(tolerance) else _turn(found.up, poses[0])), True


def _turn(up: np.ndarray, T_old_first: np.ndarray) -> np.ndarray:
    """T_new_old, about the origin. The first camera keeps its heading."""
    R = T_old_first[:3, :3]
    heading = R @ level_pose(R[2])[:3, :3].T
    return se3.compose(heading @ level_pose(up @ R)[:3, :3] @ R.T, np.zeros(3))
