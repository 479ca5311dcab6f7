"""The map: keyframes, their pose graph and their Gaussians. One thread uses it at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.word_index import WordIndex
from cbknn_slam_core.backend.arrays import Array
from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.estimation.keyframe_graph import KeyframeGraph
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.map.archive import Archive
from cbknn_slam_core.map.blocks import MapBlocks
from cbknn_slam_core.map.gaussian_store import GaussianStore
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.snapshot import UNTURNED, MapSnapshot
from cbknn_slam_core.map.submap import Submap
from cbknn_slam_core.map.survey import Survey
from cbknn_slam_core.rendering.rasterizer import Draft, Rasterizer
from cbknn_slam_core.rendering.types import Gaussians, Smoothing

CACHED_PYRAMIDS = 8


class Map:
    def __init__(self, backend: Backend, archive: Archive) -> None:
        self.backend, self.archive = backend, archive
        self.rasterizer = Rasterizer(backend)
        self.keyframes: dict[int, Keyframe] = {}
        """Least recently visited first."""
        self.surveys: dict[int, Survey] = {}
        self.graph = KeyframeGraph()
        self.store = GaussianStore(backend.device)
        self.guesses = GaussianStore(backend.device)
        """Gaussians whose depth was never measured. They are for the eye, and nothing else."""
        self.levelled, self._T_level_start = False, UNTURNED
        self.loops = self.loaded_nodes = 0
        self.thinned = False
        self._pyramids: dict[Keyframe, Pyramid] = {}
        self._words = WordIndex()
        self._indexed: set[int] = set()

    @property
    def snapshot(self) -> MapSnapshot:
        if not self._indexed.issuperset(self.keyframes):
            new = sorted(self.keyframes.keys() - self._indexed)
            words = {id: self.keyframes[id].features.words for id in new}
            self._words = self._words.adding(words, list(self.keyframes))
            self._indexed = set(self.keyframes)
        return MapSnapshot(
            dict(self.keyframes),
            self.graph.poses,
            self.graph.segments,
            dict(self.surveys),
            self.levelled,
            dict(self.graph.covariances),
            tuple(self.graph.edges),
            dict(self.graph.attitudes),
            self._words,
            self._T_level_start,
            tuple(self.graph.loops.values()),
            self.loaded_nodes,
        )

    @property
    def bytes(self) -> int:
        keyframes = sum(keyframe.bytes for keyframe in self.keyframes.values())
        surveys = sum(survey.bytes for survey in self.surveys.values())
        return (
            self.store.bytes
            + self.guesses.bytes
            + keyframes
            + surveys
            + 1000 * len(self.graph.edges)
        )

    def local(self, anchor: int, across_loops: bool = False) -> dict[int, float]:
        """The keyframes around `anchor`, with their travel from it."""
        distances = self.graph.neighbourhood(anchor, across_loops)
        return {id: distance for id, distance in distances.items() if id in self.keyframes}

    def turn(self, T_new_old: np.ndarray) -> None:
        """Into another world frame. All but the graph is held in the keyframes' own frames."""
        graph, self._T_level_start = self.graph, T_new_old @ self._T_level_start
        graph.poses = T_new_old @ graph.poses
        graph.covariances = {
            id: se3.moved_covariance(T_new_old, each) for id, each in graph.covariances.items()
        }

    def touch(self, id: int) -> None:
        self.keyframes[id] = self.keyframes.pop(id)

    def forget(self, id: int) -> None:
        """Its node stays in the graph, which keeps the rest of the map connected."""
        del self.keyframes[id]
        self.surveys.pop(id, None)
        self.store.remove(id)
        if id in self.guesses:
            self.guesses.remove(id)

    def pyramid(self, keyframe: Keyframe, known: Pyramid | None = None) -> Pyramid:
        pyramid = self._pyramids.pop(keyframe, known) or keyframe.pyramid(self.backend)
        self._pyramids[keyframe] = pyramid
        if len(self._pyramids) > CACHED_PYRAMIDS:
            del self._pyramids[next(iter(self._pyramids))]
        return pyramid

    def block_poses(self, ids: Sequence[int], T_world_camera: np.ndarray) -> np.ndarray:
        return se3.inverse(T_world_camera) @ self.graph.poses[list(ids)]

    def render(
        self,
        ids: Sequence[int],
        T_world_camera: np.ndarray,
        camera: Camera,
        smoothing: Smoothing | None = None,
        for_backward: bool = False,
        adam: Any = None,
        guesses: bool = False,
        draft: Draft | None = None,
    ) -> Array:
        """(5, H, W) of these keyframes' Gaussians. With `adam`, a backward pass trains them."""
        blocks = [self.store.block(id, trainable=adam is not None) for id in ids]
        guessed = [id for id in ids if guesses and id in self.guesses]
        blocks += [self.guesses.block(id, trainable=adam is not None) for id in guessed]
        poses = self.block_poses([*ids, *guessed], T_world_camera)
        return self.rasterizer.forward(blocks, poses, camera, smoothing, for_backward, adam, draft)

    def leave_card(self, host: Backend) -> list[int]:
        """Returns the keyframes whose newest Gaussians are lost with it."""
        self.backend, self.rasterizer, self._pyramids = host, Rasterizer(host), {}
        self.guesses.leave_card()
        return self.store.leave_card()

    def blocks(self) -> MapBlocks:
        """It copies only the blocks that have changed since the last call."""
        return MapBlocks(self.snapshot, self.store.frozen(), self.guesses.frozen())

    def gaussians(self, limit: int | None = None, guesses: bool = True) -> Gaussians:
        return self.blocks().gaussians(limit, guesses)

    def submaps(self) -> list[Submap]:
        return self.blocks().submaps()
