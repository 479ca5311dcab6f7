"""A kept keyframe and its Gaussians, as handed to readers of the map."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.gaussian_store import FrozenBlock
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.rendering.types import Gaussians


@dataclass(frozen=True)
class Submap:
    keyframe: Keyframe
    T_world_keyframe: np.ndarray
    block: FrozenBlock

    @property
    def id(self) -> int:
        return self.keyframe.id

    @property
    def stamp(self) -> float:
        return self.keyframe.stamp

    @property
    def camera(self) -> Camera:
        return self.keyframe.image.camera

    @property
    def rgb(self) -> np.ndarray:
        return self.keyframe.image.rgb

    @property
    def depth(self) -> np.ndarray:
        """Zero where unknown, or masked."""
        return self.keyframe.image.depth.clip(min=0)

    @property
    def parameters(self) -> np.ndarray:
        """A copy (14, N) of the Gaussians."""
        return self.block.parameters.copy()

    @property
    def gaussians(self) -> Gaussians:
        """In the keyframe's frame."""
        return Gaussians.unpack(self.parameters)

    def full_frame(self) -> tuple[Camera, np.ndarray, np.ndarray]:
        """Camera, colour and depth at the largest size that the map holds."""
        if self.keyframe.original is None:
            return self.camera, self.rgb, self.depth
        return self.keyframe.original.camera, *self.keyframe.original.read().decoded()
