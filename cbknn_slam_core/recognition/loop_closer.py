"""Ties each kept keyframe to the earlier ones that see the same place, however long ago."""

import math

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.shutter import TimingEstimator
from cbknn_slam_core.config import LoopConfig
from cbknn_slam_core.estimation.keyframe_graph import DRIFT_PER_METRE, LOCAL_TRAVEL, travel
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.recognition.matching import Match, align_with, recognise, unambiguous
from cbknn_slam_core.recognition.thresholds import (
    LINK_OVERLAP,
    ODOMETRY_DEVIATION,
    SHORT_LOOP,
    WINDOW,
)


def odometry_edge(a: int, b: int, T_a_b: np.ndarray, blind: float) -> Edge:
    """What the tracker said. `blind` is how far it may have moved unseen, in metres."""
    information = np.eye(6) / (ODOMETRY_DEVIATION**2 + blind**2)
    return Edge(a, b, T_a_b, information, travel(T_a_b) + blind / DRIFT_PER_METRE)


def plausible(correction: np.ndarray, distance: float) -> bool:
    """Whether drift over this much travel could explain it; if not, the place is a look-alike."""
    metres = 0.1 + 0.15 * math.sqrt(distance) + DRIFT_PER_METRE * distance
    return bool(se3.distance(correction) < metres and se3.angle(correction) < 0.1 + 0.25 * metres)


class LoopCloser:
    def __init__(
        self, map: Map, aligner: Aligner, config: LoopConfig, timing: TimingEstimator
    ) -> None:
        self._map, self._aligner, self._config, self._timing = map, aligner, config, timing

    def link(self, keyframe: Keyframe, image: Pyramid) -> bool:
        """Add the keyframe's edges and optimise. Returns whether that closed a loop."""
        graph = self._map.graph
        local = graph.neighbourhood(keyframe.id)
        closed = self._config.enabled and self._close_by_appearance(keyframe, image, local)
        if closed:
            local = graph.neighbourhood(keyframe.id)
        for other in self._partners(keyframe, image, local):
            if (match := self._measure(keyframe, image, other)) is None:
                continue
            if other in local:
                if self._is_plausible(keyframe, match, local[other]):
                    graph.add_edge(dense_edge(keyframe.id, match))
            elif match.fit.stats[0].recognised and self._close(keyframe, match):
                closed, local = True, graph.neighbourhood(keyframe.id)
        window = graph.distances(keyframe.id, SHORT_LOOP) if closed else list(local)[:WINDOW]
        graph.optimize(window, iterations=2)
        return closed

    def _close_by_appearance(
        self, keyframe: Keyframe, image: Pyramid, local: dict[int, float]
    ) -> bool:
        snapshot = self._map.snapshot
        distant = [other for id, other in snapshot.keyframes.items() if id not in local]
        foreign = []
        for match in recognise(self._aligner, distant, image, keyframe.features):
            if snapshot.segments[match.keyframe] != snapshot.segments[keyframe.id]:
                foreign.append(match)
            elif self._close(keyframe, match):
                return True
        if (joint := unambiguous(snapshot, foreign)) is None:
            return False
        self._map.graph.join(edge := dense_edge(keyframe.id, joint))
        self._map.graph.add_edge(edge)
        self._map.loops += 1
        return True

    def _close(self, keyframe: Keyframe, match: Match) -> bool:
        graph = self._map.graph
        distances = graph.distances(keyframe.id, SHORT_LOOP)
        if match.keyframe not in distances:
            distances = graph.distances(keyframe.id)
        if not self._is_plausible(keyframe, match, distance := distances.get(match.keyframe, 0.0)):
            return False
        graph.add_edge(edge := dense_edge(keyframe.id, match))
        self._map.loops += distance > LOCAL_TRAVEL + edge.travel
        # Robust weights would take the new edge, which alone disagrees, for the outlier.
        graph.optimize(distances, iterations=5, robust=False)
        return True

    def _is_plausible(self, keyframe: Keyframe, match: Match, distance: float) -> bool:
        believed, measured = (
            self._map.graph.poses[keyframe.id],
            match.T_world_camera(self._map.snapshot),
        )
        return plausible(se3.inverse(believed) @ measured, distance)

    def _partners(self, keyframe: Keyframe, image: Pyramid, local: dict[int, float]) -> list[int]:
        """By turns the keyframe most alike, and the one that an edge would bring nearest."""
        snapshot = self._map.snapshot
        ids = snapshot.ids(snapshot.segments[keyframe.id])
        ids = [id for id in ids if id != keyframe.id and (self._config.enabled or id in local)]
        overlaps = snapshot.covisible(ids, snapshot.poses[keyframe.id], image.points)
        left = {id: share for id, share in overlaps.items() if share > LINK_OVERLAP}
        alike = snapshot.likeness(left, snapshot.poses[keyframe.id], image.typical_depth)
        useful = sorted(left, key=lambda id: -(left[id] ** 2) * local.get(id, 2 * LOCAL_TRAVEL))
        by_turns = dict.fromkeys(id for pair in zip(alike, useful, strict=True) for id in pair)
        return list(by_turns)[: self._config.links]

    def _measure(self, keyframe: Keyframe, image: Pyramid, id: int) -> Match | None:
        poses, other = self._map.graph.poses, self._map.keyframes[id]
        reference = self._map.pyramid(other)
        fit = align_with(
            self._aligner, image, reference, se3.inverse(poses[id]) @ poses[keyframe.id]
        )
        if not fit.stats[0].confirmed:
            return None
        if self._aligner.config.rolling_shutter and other.image.camera == keyframe.image.camera:
            self._timing.observe(image, keyframe.shutter, reference, other.shutter, fit)
        return Match(id, fit)


def dense_edge(id: int, match: Match) -> Edge:
    T, observability = match.fit.T_world_camera, match.fit.observability
    length = travel(T) if observability.complete else 1 / DRIFT_PER_METRE
    return Edge(match.keyframe, id, T, np.linalg.inv(observability.total_covariance), length)
