"""Training a map's Gaussians on full-size images."""

from collections.abc import Iterator
from itertools import chain, islice, repeat

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.arrays import Array
from cbknn_slam_core.config import Config, MappingConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.gaussian_store import moved
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.viewpoints import Viewpoint, deskewed_images
from cbknn_slam_core.mapping.editing.changes import without_passers
from cbknn_slam_core.mapping.editing.completion import (
    HoleFiller,
    clear_clutter,
    clear_floaters,
    widen_needles,
)
from cbknn_slam_core.mapping.editing.exposure import gain_of
from cbknn_slam_core.mapping.editing.training import TrainingView, adam_of, train
from cbknn_slam_core.offline.refinement.detail import detail_seeds

TRAINING = MappingConfig(
    color_weight=1.8,
    detail_weight=0.3,
    depth_weight=2.0,
    color_knee=0.2,
    depth_knee=0.005,
    mean_rate=3e-3,
    scale_rate=0.04,
    rotation_rate=0.02,
    opacity_rate=0.2,
    color_rate=0.05,
)
"""Bolder than the mapper's, since the rates decay to FINAL_PACE of these."""
FINAL_PACE = 0.03
ROUGH_SHARE = 0.6
"""Of the steps, the first are taken at half size, where the images are large."""
MIN_HALVED_SIDE = 480
GROWING = (0.3, 0.75)
"""The part of the steps in which Gaussians are added."""
GROWTH_VIEWS = 120


class Trainer:
    def __init__(self, map: Map, viewpoints: list[Viewpoint], config: Config) -> None:
        self._map, self._viewpoints, self._config = map, viewpoints, config
        self._ids = map.snapshot.ids()

    def train(self) -> Iterator[tuple[Viewpoint, Image, Array]]:
        """Yields what each of `refine.steps` compared."""
        steps, random = self._config.refine.steps, np.random.default_rng(self._config.seed)
        usable = [each for each in self._viewpoints if each.trained]
        epochs = map(random.permutation, repeat(len(usable)))
        order = [usable[index] for index in islice(chain.from_iterable(epochs), steps)]
        growing = set((steps * np.linspace(*GROWING, GROWTH_VIEWS)).astype(int).tolist())
        rough, backend, limits = int(ROUGH_SHARE * steps), self._map.backend, self._config.depth
        images = chain(
            deskewed_images(backend, order[:rough], limits, self._binning()),
            deskewed_images(backend, order[rough:], limits),
        )
        last_growth = max(growing)
        self._complete()
        for step, (viewpoint, image) in enumerate(images):
            render = self._learn(viewpoint, image, FINAL_PACE ** (step / steps))
            if step in growing:
                self._grow(viewpoint, image, render)
            if step == last_growth:
                clear_floaters(self._map, self._map.guesses)
            yield viewpoint, image, render
        widen_needles(self._map, order[-1].camera)

    def _complete(self) -> None:
        """A map that the node saved has had no last pass, and any map's poses may have moved."""
        map, filler = self._map, HoleFiller(self._map, self._config.depth)
        clear_clutter(map)
        for id in self._ids:
            image, pose = map.keyframes[id].image, map.graph.poses[id]
            filler.fill(id, image, map.render(self._ids, pose, image.camera, guesses=True))
        clear_floaters(map, map.guesses)

    def _binning(self) -> int:
        side = min(min(each.camera.width, each.camera.height) for each in self._viewpoints)
        return 2 if side >= MIN_HALVED_SIDE else 1

    def _learn(self, viewpoint: Viewpoint, image: Image, rate: float) -> Array:
        pose, exposure = viewpoint.T_world_camera, self._config.refine.exposure
        outdated = (viewpoint.keyframe or self._map.keyframes[self._nearest(pose)]).outdated
        view = TrainingView(image, pose, viewpoint.shutter, outdated, viewpoint.keyframe is None)
        adam = adam_of(TRAINING, rate, settling=False)
        return train(self._map, self._ids, view, TRAINING, last_pass=adam, exposure=exposure)

    def _grow(self, viewpoint: Viewpoint, image: Image, render: Array) -> None:
        map, pose = self._map, viewpoint.T_world_camera
        gain = gain_of(image, render)
        if gain is None or map.bytes > 1e6 * self._config.mapping.memory_budget:
            return
        id = self._nearest(pose)
        gain = gain if self._config.refine.exposure else np.ones(3)
        seeds = detail_seeds(without_passers(image, render), render, gain)
        for store, new in zip((map.store, map.guesses), seeds, strict=True):
            if new.size:
                store.append(id, moved(new, se3.inverse(map.graph.poses[id]) @ pose))

    def _nearest(self, T_world_camera: np.ndarray) -> int:
        T_camera_keyframes = self._map.block_poses(self._ids, T_world_camera)
        return self._ids[
            np.argmin(se3.distance(T_camera_keyframes) + se3.angle(T_camera_keyframes))
        ]
