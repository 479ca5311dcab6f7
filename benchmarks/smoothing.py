"""Where might CB-KNN pay? Keyframes of a saved map are aligned with its render alone, from poor
starts, in a map that is finished, thinned, young, or young and made of noisy depth."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from cbknn_slam_core import Config
from cbknn_slam_core.alignment.aligner import Aligner, Reference
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.evaluation.table import markdown_table
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.storage.saved_map import opened
from cbknn_slam_core.mapping.editing.densify import seeds
from cbknn_slam_core.mapping.editing.thinning import coarsened
from cbknn_slam_core.rendering.types import Smoothing

START = 0.15, np.radians(8)
ARRIVED = 0.02, np.radians(1)
"""Metres and radians from the keyframe's pose in the map."""


def states(map: Map) -> Iterator[tuple[str, bool]]:
    """Changes the map. In a young one, a keyframe is shown only the seeds of the one before."""
    yield "Finished", False
    for id in map.keyframes:
        map.store.put(id, coarsened(coarsened(map.store.copy(id))))
    yield "Thinned twice", False
    random = np.random.default_rng(0)
    for name, noise in (("Young", 0), ("Young, with 2 % noise in depth", 0.02)):
        for id, keyframe in map.keyframes.items():
            depth = keyframe.image.depth
            depth = depth * (1 + noise * random.standard_normal(depth.shape, np.float32))
            nothing = np.zeros((5, *depth.shape), np.float32)
            map.store.put(
                id, seeds(replace(keyframe.image, depth=depth), nothing, Config().mapping)
            )
        yield name, True


def errors(map: Map, young: bool, smoothing: Smoothing | None) -> np.ndarray:
    """(keyframes, 2) in metres and radians, after two rounds of rendering and aligning."""
    aligner, random = Aligner(map.backend, Config().tracking), np.random.default_rng(0)
    ids, found = map.snapshot.ids(), []
    for before, id in pairwise(ids):
        image, camera = map.pyramid(map.keyframes[id]), map.keyframes[id].image.camera
        axes = random.standard_normal((2, 3))
        twist = axes / np.linalg.norm(axes, axis=1, keepdims=True) * np.array(START)[:, None]
        pose = map.graph.poses[id] @ se3.exp(twist.ravel())
        for align in (aligner.coarse, aligner.fine):
            render = map.render([before] if young else ids, pose, camera, smoothing)
            reference = Reference(Pyramid.of_render(map.backend, render, camera), pose)
            pose = align(image, [reference], pose).T_world_camera
        error = se3.inverse(map.graph.poses[id]) @ pose
        found.append((se3.distance(error), se3.angle(error)))
    return np.array(found)


def rows(map: Map) -> Iterator[list[str]]:
    for name, young in states(map):
        both = np.array([errors(map, young, smoothing) for smoothing in (None, Smoothing())])
        arrived = (both < ARRIVED).all(2)
        shared = both[:, arrived.all(0), 0]
        centimetres = (f"{100 * each.mean():.2f}" if each.size else "-" for each in shared)
        yield [name, *(str(n) for n in arrived.sum(1)), *centimetres]


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("map", type=Path)
    with opened(parser.parse_args().map, Config(device="cpu", threads=1)) as map:
        arrived = f"Arrived, of {len(map.snapshot.ids()) - 1}"
        header = ["Map", arrived, "With CB-KNN", "Error, cm", "With CB-KNN"]
        print(*markdown_table(header, rows(map)), sep="\n")
