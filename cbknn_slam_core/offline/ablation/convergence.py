"""The paper's mechanism: does smoothing help gradient descent to find a pose in a noisy map?"""

import math
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.backend.transfers import upload
from cbknn_slam_core.config import SmoothingConfig
from cbknn_slam_core.evaluation.image_quality import evenly
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.submap import Submap
from cbknn_slam_core.mapping.gradient_pose import PoseLoss, descent
from cbknn_slam_core.offline.ablation.runs import gamma
from cbknn_slam_core.rendering.rasterizer import Block, Rasterizer, padded
from cbknn_slam_core.rendering.types import COLORS, MEANS, SCALES, Smoothing

STEPS = 100
START_METRES, START_RADIANS = 0.05, math.radians(3)
"""A trial starts between a fifth of this and all of it from the keyframe's pose."""
NEAR_METRES, NEAR_RADIANS = 0.01, math.radians(0.5)
COLOR_NOISE = 0.1
PROFILE_METRES = np.linspace(-0.05, 0.05, 101)


@dataclass(frozen=True)
class Trial:
    loss: PoseLoss
    T_world_camera: np.ndarray
    """The keyframe's pose in the map, which the descent should find."""
    offset: np.ndarray

    def iterations(self, config: SmoothingConfig) -> int | None:
        """The steps after which the pose stays near the keyframe's; None if it ends elsewhere."""
        start, smoothing = self.T_world_camera @ self.offset, self._smoothing(config)
        with self.loss.rasterizer.backend.running():
            poses = [start, *descent(self.loss, start, smoothing, STEPS)]
        errors = se3.inverse(self.T_world_camera) @ np.array(poses)
        far = (se3.distance(errors) > NEAR_METRES) | (se3.angle(errors) > NEAR_RADIANS)
        return None if far[-1] else int(np.flatnonzero(far).max(initial=-1)) + 1

    def profile(self, config: SmoothingConfig) -> list[float]:
        """The loss as the camera slides to its right by PROFILE_METRES."""
        poses = self.T_world_camera @ se3.exp(np.outer(PROFILE_METRES, np.eye(6)[0]))
        with self.loss.rasterizer.backend.running():
            return [self.loss.mean(pose, self._smoothing(config)) for pose in poses]

    def _smoothing(self, config: SmoothingConfig) -> Smoothing:
        return Smoothing.of(config, gamma(self.offset))


def make_trials(
    backend: Backend, submaps: list[Submap], count: int, noise: float, color_weight: float
) -> list[Trial]:
    """The same trials for the same arguments, spread evenly over the keyframes."""
    random, rasterizer = np.random.default_rng(0), Rasterizer(backend)
    disturbed = [padded(noisy(each.parameters, noise, random)) for each in submaps]
    blocks = [Block(upload(each, backend.device)) for each in disturbed]
    poses = np.array([each.T_world_keyframe for each in submaps])
    return [
        Trial(
            PoseLoss(rasterizer, blocks, poses, submaps[index].keyframe.image, color_weight),
            poses[index],
            _offset(random),
        )
        for index in np.resize(evenly(len(submaps), count), count)
    ]


def noisy(parameters: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """At noise 1, a centre is off by the Gaussian's size along each axis, and a colour by 0.1."""
    result = parameters.copy()
    shifts, tints = noise * random.standard_normal((2, 3, result.shape[1]))
    result[MEANS] += result[SCALES].mean(0) * shifts
    result[COLORS] = (result[COLORS] + COLOR_NOISE * tints).clip(0, 1)
    return result


def summarise(iterations: list[int | None], plain: list[int | None]) -> dict[str, float]:
    """Iterations are compared over the trials in which both converged."""
    converged = [count for count in iterations if count is not None]
    summary = {"converged_percent": 100 * len(converged) / len(iterations)}
    if converged:
        summary["iterations"] = float(np.mean(converged))
    pairs = [pair for pair in zip(iterations, plain, strict=True) if None not in pair]
    own, others = np.reshape(np.array(pairs, float), (-1, 2)).sum(0)
    if others:
        summary["iterations_saved_percent"] = 100 * (1 - own / others)
    return summary


def _offset(random: np.random.Generator) -> np.ndarray:
    directions = random.standard_normal((2, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return se3.exp(
        (random.uniform(0.2, 1) * directions * [[START_METRES], [START_RADIANS]]).ravel()
    )
