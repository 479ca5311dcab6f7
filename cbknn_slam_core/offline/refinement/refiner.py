"""A saved map taken through refinement from end to end, and scored."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cbknn_slam_core.alignment.pyramid import working_images
from cbknn_slam_core.backend.arrays import to_host
from cbknn_slam_core.config import Config
from cbknn_slam_core.evaluation import every_pixel
from cbknn_slam_core.evaluation.image_quality import (
    MAX_VIEWS,
    ImageMetric,
    ImageQuality,
    evenly,
    score_views,
)
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.storage.saved_map import full_camera
from cbknn_slam_core.map.viewpoints import Viewpoint, deskewed_images, of_keyframes, trajectory_of
from cbknn_slam_core.offline.refinement.trainer import Trainer
from cbknn_slam_core.recognition.realignment import PoseAdjuster
from cbknn_slam_core.rendering.types import View

FOLLOW_EVERY = 4
STEADIED_SCORES = ("psnr_db", "ssim", "depth_l1_cm")


class Refinement:
    """Trains on the keyframes and on `frames`. Without frames, the keyframes are scored."""

    def __init__(self, map: Map, frames: list[Viewpoint], config: Config) -> None:
        self.map, self._frames, self.config = map, frames, config
        self.camera = frames[0].camera if frames else full_camera(map)
        self._keyframes = of_keyframes(map.snapshot)
        self._viewpoints = [*self._keyframes.values(), *frames]

    def __len__(self) -> int:
        refine = self.config.refine
        return refine.steps + refine.poses * (len(self._keyframes) + 2 * len(self._frames))

    def __iter__(self) -> Iterator[None]:
        """Each item is a step of the work. The map is whole after each, so it may be cut short."""
        training = Trainer(self.map, self._viewpoints, self.config).train()
        if not self.config.refine.poses:
            yield from (None for _ in training)
            return
        adjuster, frames = PoseAdjuster(self.map, self._keyframes, self.config), set(self._frames)
        yield from adjuster.adjust_keyframes()
        yield from adjuster.adjust_frames(self._frames)
        for step, (viewpoint, image, render) in enumerate(training):
            if step % FOLLOW_EVERY == 0 and viewpoint in frames:
                adjuster.follow_map(viewpoint, image, render)
            yield
        for frame, image in deskewed_images(self.map.backend, self._frames, self.config.depth):
            render = self.map.render(list(self._keyframes), frame.T_world_camera, image.camera)
            adjuster.follow_map(frame, image, render)
            yield

    @property
    def trajectory(self) -> Trajectory:
        return trajectory_of(self._frames) if self._frames else self.map.snapshot.trajectory()

    def score(self, lpips: ImageMetric | None = None) -> ImageQuality:
        """On the images as they were taken, but for `steadied_`, whose scores are on images
        whose shutter and depth delay have been undone."""
        scored, limits = self._scored(), self.config.depth
        taken = (Frame(each.stamp, *working_images(each.read(), 1, limits)) for each in scored)
        deskewed = (
            Frame(each.stamp, image.rgb, to_host(image.depth))
            for each, image in deskewed_images(self.map.backend, scored, limits)
        )
        trained = [each.stamp for each in self._viewpoints if each.trained]
        quality = score_views(taken, trajectory_of(scored), self._render, trained, lpips)
        others = score_views(deskewed, trajectory_of(scored), self._render, trained).metrics
        extra = {f"steadied_{name}": others[name] for name in STEADIED_SCORES if name in others}
        chosen = (scored[index] for index in evenly(len(scored), every_pixel.VIEWS))
        views = ((each.read(), each.T_world_camera) for each in chosen)
        extra |= every_pixel.score_every_pixel(views, self._render)
        return replace(quality, metrics=quality.metrics | extra)

    def _render(self, T_world_camera: np.ndarray) -> View:
        return View.of(
            self.map.render(list(self._keyframes), T_world_camera, self.camera, guesses=True)
        )

    def _scored(self) -> list[Viewpoint]:
        if self._frames:
            return [each for each in self._frames if each.scored]
        full = [each for each in self._keyframes.values() if each.camera == self.camera]
        return [full[index] for index in evenly(len(full), MAX_VIEWS)]
