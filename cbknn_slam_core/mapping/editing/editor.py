"""What a placed keyframe does to the Gaussians."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from cbknn_slam_core.backend.arrays import Array
from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.config import Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.gaussian_store import moved
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.carving import carve
from cbknn_slam_core.mapping.editing.changes import Stillness, outdate
from cbknn_slam_core.mapping.editing.densify import seeds
from cbknn_slam_core.mapping.editing.exposure import shows_colour
from cbknn_slam_core.mapping.editing.thinning import fit_budget
from cbknn_slam_core.mapping.editing.training import TrainingView, draft_for, train
from cbknn_slam_core.mapping.keyframe_context import KeyframeContext
from cbknn_slam_core.tracking.handover import KeyframeJob


class MapEditor:
    def __init__(self, map: Map, config: Config, stopwatch: Stopwatch) -> None:
        self.map, self._config, self._timed = map, config, stopwatch
        self._random = np.random.default_rng(config.seed)
        self._stillness = Stillness()
        self._replays: Counter[int] = Counter()

    def rests(self, job: KeyframeJob) -> bool:
        """Whether the job shows only what a parked camera has long been showing."""
        return job.still and self._stillness.exhausted(job.deskewed.image)

    def edit(self, context: KeyframeContext, hurried: Callable[[], bool]) -> Array | None:
        """Returns a plain render from the keyframe's pose, if one was made on the way."""
        with self._timed("densify"):
            self._stillness.note(context.job.deskewed.image, context.job.still)
            self._densify(context)
        with self._timed("optimise"):
            render = self._optimise(context, hurried)
            self._tidy(context)
        return render

    def _densify(self, context: KeyframeContext) -> None:
        map, config = self.map, self._config.mapping
        image, pose = context.job.deskewed.image, context.T_world_camera
        ids, render = list(context.local), context.view.enlarged(image.camera)

        map.store.request_all_but(ids)
        if config.follow_changes:
            outdate(map, ids, image, render, pose)
            if carve(map, ids, context.view.overlaps, image, pose, config.seed_spacing):
                context.look()
                render = context.view.enlarged(image.camera)
        new = seeds(image, render, config)
        T_anchor_camera = se3.inverse(map.graph.poses[context.anchor]) @ pose
        map.store.append(context.anchor, moved(new, T_anchor_camera))

    def _optimise(self, context: KeyframeContext, hurried: Callable[[], bool]) -> Array | None:
        """Covisible keyframes, and this one last. Returns that last render if it is plain, which
        saves the tracker's reference its own."""
        config, ids, job = self._config.mapping, list(context.local), context.job
        smoothing, render = context.smoothing if config.smoothed_training else None, None
        own = TrainingView(job.deskewed.image, context.T_world_camera, job.deskewed.shutter)
        # The last pass knows only kept keyframes, and a still camera adds none.
        steps = config.steps or int(job.still and config.final_steps > 0)
        for step in range(steps if steps and shows_colour(own.image) else 0, 0, -1):
            if step == 1 or not hurried():
                view = own if step % 3 == 1 or job.still else self._replayed(context) or own
                render = train(self.map, ids, view, config, smoothing, draft=draft_for(config))
        self.map.store.recount(ids)
        return None if smoothing else render

    def _replayed(self, context: KeyframeContext) -> TrainingView | None:
        """A kept keyframe, by chance, in proportion to its overlap."""
        overlaps, most = context.view.overlaps, limit.REPLAYS * self._config.mapping.steps
        if not (ids := [id for id in overlaps if self._replays[id] < most]):
            return None
        shares = np.array([overlaps[id] for id in ids])
        id = int(self._random.choice(ids, p=shares / shares.sum()))
        self._replays[id] += 1
        return TrainingView.of_keyframe(self.map, id)

    def _tidy(self, context: KeyframeContext) -> None:
        self.map.store.rest_all_but(context.local)
        self.map.guesses.rest_all_but(context.local)
        for id in [*context.view.overlaps, context.anchor]:
            self.map.touch(id)
        budget = self._config.mapping.memory_budget * 1e6
        fit_budget(self.map, budget, context.local, self._config.depth)
