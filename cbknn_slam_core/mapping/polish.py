"""The last pass of a run, with everything that is known by then."""

import numpy as np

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
from cbknn_slam_core.mapping.editing.training import TrainingView, train
from cbknn_slam_core.recognition.realignment import PoseAdjuster


def polish(map: Map, config: Config, timed: Stopwatch) -> None:
    with timed("loop_closure"):
        map.graph.optimize(range(len(map.graph.poses)), iterations=5)
        if config.loop.realign:
            list(PoseAdjuster(map, of_keyframes(map.snapshot), config).adjust_keyframes())
    with timed("optimise"):
        _train_everywhere(map, config)


def _train_everywhere(map: Map, config: Config) -> None:
    """Holes are filled in the first round, so that the others train the guesses."""
    rounds, views = config.mapping.final_steps, sorted(map.keyframes)
    if not rounds or not views:
        return
    steps = max(rounds * len(views), min((rounds + 1) * len(views), limit.FEW_STEPS))
    random, filler = np.random.default_rng(config.seed), HoleFiller(map, config.depth)
    order = np.concatenate([random.permutation(views) for _ in range(rounds + 1)])[:steps]
    clear_clutter(map)
    room = config.mapping.memory_budget * 1e6 - map.bytes + map.store.bytes
    for step, id in enumerate(order.tolist()):
        view, ids = TrainingView.of_keyframe(map, id), in_sight(map, id)
        rate = limit.LAST_RATE * (1 - step / steps)
        render = train(map, ids, view, config.mapping, last_pass=rate)
        if map.store.bytes > room:
            map.store.rest_all_but(ids)
        if step < len(views):
            filler.fill(id, render)
        if step == len(views) - 1:
            clear_floaters(map, map.guesses)
    widen_needles(map)
