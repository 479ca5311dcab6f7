"""The paper's pose refinement: gradient descent through the CB-KNN rasterizer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.arrays import Array
from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.config import Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.training import loss_gradient
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer, camera_twist_gradient
from cbknn_slam_core.rendering.types import Smoothing

L1_HUBER_DELTA = 1e-6
RATE = 0.002
"""Adam's first step along each axis, in metres and radians. It decays, so that the pose settles."""
FIRST_DECAY, SECOND_DECAY = 0.9, 0.999


@dataclass(frozen=True)
class PoseLoss:
    """The sum of |D - D_obs| + color_weight |C - C_obs| where the silhouette exceeds 0.99."""

    rasterizer: Rasterizer
    blocks: Sequence[Block]
    T_world_blocks: np.ndarray
    image: Image
    color_weight: float

    @classmethod
    def of(cls, map: Map, ids: Sequence[int], image: Image, config: Config) -> "PoseLoss":
        frozen = [map.store.block(id) for id in ids]
        poses = map.graph.poses[list(ids)]
        return cls(map.rasterizer, frozen, poses, image, config.mapping.color_weight)

    def mean(self, T_world_camera: np.ndarray, smoothing: Smoothing | None) -> float:
        """Per pixel of the mask, whose size changes with the pose."""
        _, _, (total, pixels, *_) = self._evaluate(T_world_camera, smoothing, for_backward=False)
        return total / max(pixels, 1)

    def gradient(self, T_world_camera: np.ndarray, smoothing: Smoothing | None) -> np.ndarray:
        """dL/dx (6,), for the pose T_world_camera exp(x)."""
        render, d_render, _ = self._evaluate(T_world_camera, smoothing, for_backward=True)
        return camera_twist_gradient(self.rasterizer.backward(render, d_render, for_pose=True))

    def _evaluate(
        self, T_world_camera: np.ndarray, smoothing: Smoothing | None, for_backward: bool
    ) -> tuple[Array, Array, list[float]]:
        poses, camera = se3.inverse(T_world_camera) @ self.T_world_blocks, self.image.camera
        render = self.rasterizer.forward(self.blocks, poses, camera, smoothing, for_backward)
        loss = native.Loss(
            self.color_weight, 1.0, L1_HUBER_DELTA, L1_HUBER_DELTA, limit.POSE_SILHOUETTE, (1, 1, 1)
        )
        backend = self.rasterizer.backend
        return render, *loss_gradient(backend, render, self.image, loss, not for_backward)


def descent(
    loss: PoseLoss, start: np.ndarray, smoothing: Smoothing, steps: int
) -> Iterator[np.ndarray]:
    """The pose after each of Adam's steps. torch's Adam would take longer than a small render."""
    pose, first, second = start, np.zeros(6), np.zeros(6)
    for step in range(steps):
        left = 1 - step / steps
        gradient = loss.gradient(pose, smoothing)
        first += (1 - FIRST_DECAY) * (gradient - first)
        second += (1 - SECOND_DECAY) * (gradient**2 - second)
        unbias = math.sqrt(1 - SECOND_DECAY ** (step + 1)) / (1 - FIRST_DECAY ** (step + 1))
        rate = RATE * math.sin(math.pi / 2 * left) ** 2
        pose = pose @ se3.exp(-rate * unbias * first / np.sqrt(second + 1e-16))
        yield pose


def descend(
    map: Map,
    ids: Sequence[int],
    image: Image,
    start: np.ndarray,
    smoothing: Smoothing,
    config: Config,
) -> np.ndarray:
    """T_world_camera of the image, against the Gaussians of `ids`."""
    loss, steps = PoseLoss.of(map, ids, image, config), config.mapping.pose_steps
    return list(descent(loss, start, smoothing, steps))[-1]
