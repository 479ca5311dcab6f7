"""Whole runs of one variant, from several seeds."""

from typing import Any

import numpy as np

from cbknn_slam_core.backend.kernels import NEAR
from cbknn_slam_core.config import MAX_NEIGHBOURS, Config
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame, Result
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_core.offline.ablation.variants import SCORES
from cbknn_slam_core.rendering.reference import CELL, EPSILON
from cbknn_slam_core.rendering.types import MIN_SILHOUETTE, Smoothing
from cbknn_slam_core.runner import Run
from cbknn_slam_core.slam import Slam
from cbknn_slam_core.tracking.thresholds import FULL_MOTION_METRES, FULL_MOTION_RADIANS

GROWTH = ("k_grown_percent", "k_grown_covered_percent")


class ObservedSlam(Slam):
    """Notes where K exceeds K0 at each keyframe, in the map as it is before the keyframe enters."""

    def __init__(self, camera: Camera, config: Config) -> None:
        super().__init__(camera, config)
        self._last_pose: np.ndarray | None = None
        self._pixels = np.zeros((2, 2))  # grown and counted, of all and of the covered

    def process(self, frame: Frame) -> Result:
        result = super().process(frame)
        pose, last = result.T_world_camera, self._last_pose
        if result.keyframe and pose is not None and last is not None:
            self._observe(pose, gamma(se3.inverse(last) @ pose))
        self._last_pose = pose
        return result

    @property
    def growth(self) -> dict[str, float]:
        shares = 100 * self._pixels[0] / np.maximum(self._pixels[1], 1)
        return dict(zip(GROWTH, shares.tolist(), strict=True))

    def _observe(self, pose: np.ndarray, motion: float) -> None:
        points = se3.transform(se3.inverse(pose), self.blocks().gaussians().means)
        smoothing = Smoothing.of(self.config.smoothing, motion)
        grown = grown_pixels(points, self.working_camera, smoothing)
        covered = self.draw(pose).silhouette > MIN_SILHOUETTE
        self._pixels += [[grown.sum(), grown[covered].sum()], [grown.size, covered.sum()]]


def gamma(step: np.ndarray) -> float:
    """CB-KNN's measure of a motion (4, 4)."""
    metres, radians = float(se3.distance(step)), float(se3.angle(step))
    return min(max(metres / FULL_MOTION_METRES, radians / FULL_MOTION_RADIANS), 1.0)


def grown_pixels(points: np.ndarray, camera: Camera, smoothing: Smoothing) -> np.ndarray:
    """(H, W): where K exceeds K0, for Gaussians at these `points` (N, 3) of the camera's frame."""
    u, v, _ = camera.project(points[points[:, 2] > NEAR])
    edges = [np.arange(0, side + CELL, CELL) - 0.5 for side in (camera.height, camera.width)]
    density = np.histogram2d(v, u, edges)[0] / CELL**2
    k = smoothing.k0 * smoothing.beta * smoothing.motion / (density + EPSILON)
    grown = np.minimum(k, MAX_NEIGHBOURS) >= smoothing.k0 + 0.5
    return grown.repeat(CELL, 0).repeat(CELL, 1)[: camera.height, : camera.width]


def seeded_run(
    sequence: Sequence, indices: range, config: Config, seed: int
) -> tuple[dict[str, Any], Slam]:
    """The scores, and the closed system with its map. The seed alone would only change which
    keyframes are trained on, so it also skips as many frames, which changes every keyframe."""
    slam = ObservedSlam(sequence.camera, config.updated({"seed": config.seed + seed}))
    with slam:
        run = Run(slam, sequence, indices[seed:])
        run.track()
        metrics = run.score().metrics
    if not len(run.online):
        raise InputError(f"no frame of {sequence.name} could be tracked; `run` says why")
    kept = (*SCORES, "frames", "lost_frames", "unjoined_frames", "working_resolution")
    return {name: metrics[name] for name in kept if name in metrics} | slam.growth, slam
