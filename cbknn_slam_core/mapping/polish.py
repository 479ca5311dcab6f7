"""The last pass of a run, with everything that is known by then."""

from dataclasses import replace
from threading import Event

import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.config import Config
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.viewpoints import of_keyframes
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.completion import (
    HoleFiller,
    clear_clutter,
    clear_floaters,
    in_sight,
    widen_needles,
)
from cbknn_slam_core.mapping.editing.training import TrainingView, adam_of, draft_for, train
from cbknn_slam_core.recognition.realignment import PoseAdjuster


def polish(map: Map, config: Config, timed: Stopwatch, abandoned: Event) -> None:
    with timed("loop_closure"):
        map.graph.optimize(range(len(map.graph.poses)), iterations=5)
        if config.loop.realign:
            list(PoseAdjuster(map, of_keyframes(map.snapshot), config).adjust_keyframes())
    with timed("optimise"):
        _train_everywhere(map, config, abandoned)


def _train_everywhere(map: Map, config: Config, abandoned: Event) -> None:
    """Holes are filled in the first round, so that the others train the guesses."""
    views = sorted(map.keyframes)
    if not config.mapping.final_steps or not views:
        return
    order, filler = _order(views, config), HoleFiller(map, config.depth)
    settings = config.mapping.model_copy(
        update={name: x * getattr(config.mapping, name) for name, x in limit.LAST_FACTORS.items()}
    )
    clear_clutter(map)
    for id in map.store.ids():  # without the empty slots, or the mapper's moments
        map.store.put(id, map.store.copy(id))
    room = config.mapping.memory_budget * 1e6 - map.bytes + map.store.bytes
    for step, id in enumerate(order):
        if abandoned.is_set():
            return
        view, ids = TrainingView.of_keyframe(map, id), in_sight(map, id)
        draft = draft_for(settings)
        if draft and min(view.image.depth.shape) >= 2 * limit.MIN_SAMPLED_SIDE:
            view = replace(view, image=_quarter(view.image, id + step // len(views)))
            draft = draft._replace(stride=2)
        adam = adam_of(settings, limit.LAST_RATE * (1 - step / len(order)), settling=False)
        adam.first_decay, adam.second_decay = limit.LAST_DECAYS
        render = train(map, ids, view, settings, last_pass=adam, draft=draft)
        if map.store.bytes > room:
            map.store.rest_all_but(ids)
        if step < len(views):
            filler.fill(id, view.image, render)
        if step == len(views) - 1:
            clear_floaters(map, map.guesses)
    widen_needles(map)


def _quarter(image: Image, turn: int) -> Image:
    """Every second row and column, and in four turns all. Unlike a binned image it keeps its
    detail, and teaches nearly as much as the whole."""
    x, y = ((0, 0), (1, 1), (1, 0), (0, 1))[turn % 4]
    camera = image.camera.every_second_pixel(x, y)
    pixels = ..., slice(y, 2 * camera.height, 2), slice(x, 2 * camera.width, 2)
    return Image(camera, image.color[pixels].copy(), image.depth[pixels].copy())


def _order(views: list[int], config: Config) -> list[int]:
    """Shuffled rounds."""
    least, random = config.mapping.final_steps, np.random.default_rng(config.seed)
    rounds = np.clip(limit.FEW_STEPS // len(views), least, least + limit.EXTRA_ROUNDS)
    return np.concatenate([random.permutation(views) for _ in range(rounds)]).tolist()
