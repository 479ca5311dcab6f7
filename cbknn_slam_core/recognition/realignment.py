"""Better poses, from aligning the full-size images with one another and with the map."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner, AlignmentResult, Reference
from cbknn_slam_core.alignment.pyramid import Image, Pyramid
from cbknn_slam_core.backend.arrays import Array
from cbknn_slam_core.config import Config
from cbknn_slam_core.estimation import pose_graph
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.map.snapshot import MAP_SEGMENT
from cbknn_slam_core.map.viewpoints import Viewpoint, deskewed_images
from cbknn_slam_core.recognition.matching import Match
from cbknn_slam_core.recognition.thresholds import LINK_OVERLAP

LINKS = 10
FRAME_REFERENCES = 3
ITERATIONS = 6
LEVELS = 3
"""From the check level. Finer ones cost much, and show mostly blur and noise."""
FULL_SIZE_PYRAMIDS = 16
OLD_EDGE_WEIGHT = 0.01
"""The run's edges only hold the graph together where the images add nothing."""
RENDER_BIAS_PIXELS = 0.4
"""Splats draw a slanted surface a little off, and a pose that is fitted to them takes that on."""


class PoseAdjuster:
    def __init__(self, map: Map, keyframes: Mapping[int, Viewpoint], config: Config) -> None:
        self._map, self._keyframes, self._limits = map, keyframes, config.depth
        self._aligner = Aligner(map.backend, config.tracking)
        self._pyramid = lru_cache(FULL_SIZE_PYRAMIDS)(self._read_pyramid)

    def adjust_keyframes(self) -> Iterator[None]:
        """Measure the pose graph again; the Gaussians move with it. Yields after each keyframe."""
        graph = self._map.graph
        edges = [replace(old, information=OLD_EDGE_WEIGHT * old.information) for old in graph.edges]
        for id in self._keyframes:
            edges += self._edges_to(id)
            yield
        free = np.flatnonzero(graph.segments == MAP_SEGMENT)[1:].tolist()
        move_keyframes(
            self._map, pose_graph.optimize(graph.poses, edges, free, 10, True, graph.attitudes)
        )
        for id, viewpoint in self._keyframes.items():
            viewpoint.T_world_camera = graph.poses[id]

    def adjust_frames(self, frames: list[Viewpoint]) -> Iterator[None]:
        """Fit each to the keyframes that overlap it most. Yields after each."""
        poses = self._map.graph.poses
        for frame, image in deskewed_images(self._map.backend, frames, self._limits):
            pyramid, start = Pyramid.of_image(self._map.backend, image), frame.T_world_camera
            partners = self._overlapping(list(self._keyframes), start, pyramid)[:FRAME_REFERENCES]
            if references := [Reference(self._pyramid(id), poses[id]) for id in partners]:
                fit = self._fit(pyramid, references, start)
                if any(stats.confirmed for stats in fit.stats):
                    frame.T_world_camera = fit.T_world_camera
            yield

    def follow_map(self, frame: Viewpoint, image: Image, render: Array) -> None:
        """The map averages the noise of many images, so it corrects what exceeds its own bias."""
        backend, start, camera = self._map.backend, frame.T_world_camera, image.camera
        pyramid = Pyramid.of_image(backend, image)
        reference = Reference(Pyramid.of_render(backend, render, camera), start)
        fit = self._fit(pyramid, [reference], start)
        if fit.stats[0].confirmed and len(points := pyramid.points):
            change = se3.inverse(start) @ fit.T_world_camera
            before, after = (camera.project(x)[:2] for x in (points, se3.transform(change, points)))
            pixels = max(np.hypot(*np.subtract(after, before)).mean(), RENDER_BIAS_PIXELS)
            share = 1 - (RENDER_BIAS_PIXELS / pixels) ** 2
            frame.T_world_camera = start @ se3.exp(share * se3.log(change))

    def _edges_to(self, id: int) -> Iterator[pose_graph.Edge]:
        poses, image = self._map.graph.poses, self._pyramid(id)
        others = [other for other in self._map.local(id, across_loops=True) if other != id]
        for other in self._overlapping(others, poses[id], image)[:LINKS]:
            start = se3.inverse(poses[other]) @ poses[id]
            fit = self._fit(image, [Reference(self._pyramid(other))], start)
            if fit.stats[0].confirmed:
                yield Match(other, fit).edge_to(id)

    def _overlapping(self, ids: list[int], T_world_camera: np.ndarray, image: Pyramid) -> list[int]:
        overlaps = self._map.snapshot.covisible(ids, T_world_camera, image.points)
        return [id for id, share in overlaps.items() if share > LINK_OVERLAP]

    def _fit(
        self, image: Pyramid, references: list[Reference], start: np.ndarray
    ) -> AlignmentResult:
        stages = [(level, ITERATIONS) for level in range(image.check_level, -1, -1)[:LEVELS]]
        fit = self._aligner.solve(image, references, start, [*stages, (image.check_level, 0)])
        return replace(fit, T_world_camera=fit.held_to(start))

    def _read_pyramid(self, id: int) -> Pyramid:
        backend = self._map.backend
        [(_, image)] = deskewed_images(backend, [self._keyframes[id]], self._limits)
        return Pyramid.of_image(backend, image).as_reference(backend)


def move_keyframes(map: Map, poses: np.ndarray) -> None:
    """The edges follow, so that the next optimisation of the pose graph does not undo this."""
    T_new_old, map.graph.poses = se3.inverse(poses) @ map.graph.poses, poses
    map.graph.edges = [
        replace(edge, T_a_b=T_new_old[edge.a] @ edge.T_a_b @ se3.inverse(T_new_old[edge.b]))
        for edge in map.graph.edges
    ]
