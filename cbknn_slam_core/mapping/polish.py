"""The last pass of a run, with everything that is known by then."""

import numpy as np

from cbknn_slam_core.backend.stopwatch import Stopwatch
from cbknn_slam_core.config import Config
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.viewpoints import of_keyframes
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
    random, epochs = np.random.default_rng(config.seed), config.mapping.final_steps
    for epoch in range(epochs):
        for id in random.permutation(sorted(map.keyframes)).tolist():
            view, ids = TrainingView.of_keyframe(map, id), list(map.local(id))
            train(map, ids, view, config.mapping, lr_scale=1 - epoch / epochs)
            if map.bytes > config.mapping.memory_budget * 1e6:
                map.store.rest_all_but(ids)
    map.store.rest_all_but([])
