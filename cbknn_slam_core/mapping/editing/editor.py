"""What a placed keyframe does to the Gaussians."""

from collections.abc import Callable

import numpy as np
import torch

from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.config import Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.gaussian_store import moved
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping.editing.carving import carve
from cbknn_slam_core.mapping.editing.densify import seeds
from cbknn_slam_core.mapping.editing.thinning import fit_budget
from cbknn_slam_core.mapping.editing.training import train
from cbknn_slam_core.mapping.keyframe_context import KeyframeContext


class MapEditor:
    def __init__(self, map: Map, config: Config, stopwatch: Stopwatch) -> None:
        self.map, self._config, self._timed = map, config, stopwatch
        self._random = np.random.default_rng(config.seed)

    def edit(self, context: KeyframeContext, hurried: Callable[[], bool]) -> torch.Tensor | None:
        """Returns a plain render from the keyframe's pose, if one was made on the way."""
        with self._timed("densify"):
            self._densify(context)
        with self._timed("optimise"):
            render = self._optimise(context, hurried)
            self._tidy(context)
        return render

    def _densify(self, context: KeyframeContext) -> None:
        image, pose, config = (
            context.job.deskewed.image,
            context.T_world_camera,
            self._config.mapping,
        )
        ids, covisible = list(context.local), context.view.overlaps
        render = context.view.render
        if config.follow_changes and carve(
            self.map, ids, covisible, image, pose, config.seed_spacing
        ):
            render = self.map.render(ids, pose, image.camera, context.smoothing)
        new = seeds(image, render, config.seed_spacing, config.follow_changes)
        T_anchor_camera = se3.inverse(self.map.graph.poses[context.anchor]) @ pose
        self.map.store.append(context.anchor, moved(new, T_anchor_camera))

    def _optimise(
        self, context: KeyframeContext, hurried: Callable[[], bool]
    ) -> torch.Tensor | None:
        """Covisible keyframes by chance, in proportion to their overlap, and this one last.
        Returns that last render if it is plain, which saves the tracker's reference its own."""
        config, ids, overlaps = self._config.mapping, list(context.local), context.view.overlaps
        smoothing, render = context.smoothing if config.smoothed_training else None, None
        shares = np.array(list(overlaps.values()))
        for step in range(config.steps, 0, -1):
            image, pose = context.job.deskewed.image, context.T_world_camera
            if step > 1 and hurried():
                continue
            if step % 3 != 1 and overlaps:
                id = self._random.choice(list(overlaps), p=shares / shares.sum())
                image, pose = self.map.keyframes[id].image, self.map.graph.poses[id]
            render = train(self.map, ids, image, pose, config, smoothing)
        self.map.store.recount(ids)
        return None if smoothing else render

    def _tidy(self, context: KeyframeContext) -> None:
        self.map.store.rest_all_but(context.local)
        for id in [*context.view.overlaps, context.anchor]:
            self.map.touch(id)
        budget = self._config.mapping.memory_budget * 1e6
        fit_budget(self.map, budget, context.local, self._config.depth)
