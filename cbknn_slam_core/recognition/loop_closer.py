"""Ties each kept keyframe to the earlier ones that see the same place, and takes false loops back.

The verifier says whether a match is a loop. This applies it, and goes on watching it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.shutter import ShutterCalibration
from cbknn_slam_core.config import LoopConfig
from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.estimation.keyframe_graph import LOCAL_TRAVEL
from cbknn_slam_core.estimation.pose_graph import Edge, strains
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.recognition import thresholds
from cbknn_slam_core.recognition.matching import (
    Match,
    align_with,
    align_with_each,
    match_at,
    recognise,
)
from cbknn_slam_core.recognition.verifier import PoseBelief, Verifier, is_jump

_SLACK = diagonal(*thresholds.TORN_DEVIATION)


@dataclass
class _Probation:
    """A jump that later keyframes may yet contradict."""

    young: int
    old: list[int]
    """The keyframes on the other side."""
    T_measured_believed: np.ndarray
    joined: tuple[np.ndarray, int] | None
    """The nodes of the segment that it joined, and that segment."""
    edge: Edge
    travel_left: float
    strikes: int = 0


class LoopCloser:
    def __init__(
        self, map: Map, aligner: Aligner, config: LoopConfig, shutter: ShutterCalibration
    ) -> None:
        self._map, self._aligner, self._config, self._shutter = map, aligner, config, shutter
        self._verifier = Verifier()
        self._probation: _Probation | None = None

    @property
    def on_probation(self) -> bool:
        return self._probation is not None

    def awaits_confirmation(self) -> bool:
        return self._verifier.expected(np.eye(4)) is not None

    def find(
        self, ids: list[int], belief: PoseBelief, image: Pyramid, features: Features
    ) -> Match | None:
        """A verified match with one of these keyframes."""
        snapshot, pose = self._map.snapshot, belief.T_world_camera
        expected, matches = self._verifier.expected(pose), []
        if expected is not None:
            matches = match_at(self._aligner, snapshot, ids, image, expected)
        if not matches or belief.covariance is None:
            matches += recognise(self._aligner, snapshot, ids, image, features)
        if not matches and belief.covariance is not None:
            matches = match_at(self._aligner, snapshot, ids, image, pose)
        return self._verifier.judge(snapshot, belief, matches)

    def close(self, id: int, match: Match) -> bool:
        """Add the loop's edge and solve. False, with nothing changed, if that tears the graph."""
        graph = self._map.graph
        edge = match.edge_to(id)
        if self._probation:
            graph.add_edge(edge, provisional=True)
            return True
        before = graph.poses, graph.segments
        believed, measured = graph.poses[id], match.T_world_camera(self._map.snapshot)
        young, correction = self._map.local(id), measured @ se3.inverse(believed)
        old = [other for other in self._map.local(match.keyframe) if other not in young]
        distances = graph.distances(id, thresholds.SHORT_LOOP)
        distances = distances if match.keyframe in distances else graph.distances(id)
        joined = graph.join(edge) if graph.segments[id] != graph.segments[match.keyframe] else None
        jump = joined is not None or is_jump(believed, measured)
        edge = graph.add_edge(edge, provisional=jump)
        if not joined:
            # Robust weights would take the new edge, which alone disagrees, for the outlier.
            graph.optimize(distances, iterations=5, robust=False)
            if jump and self._is_torn(before[0], edge):
                graph.drop_provisional()
                graph.poses, graph.segments = before
                self._verifier.refute(correction)
                return False
        self._link_late(id, old, provisional=jump)
        if jump:
            moved = float(se3.distance(se3.inverse(believed) @ measured))
            travel = thresholds.PROBATION_TRAVEL * min(1 + moved, 4)
            self._probation = _Probation(id, old, correction, joined, edge, travel)
        self._map.loops += jump or distances[match.keyframe] > LOCAL_TRAVEL + edge.travel
        return True

    def review(
        self, pose: np.ndarray, image: Pyramid, features: Features, travel: float
    ) -> Match | None:
        """Hold a keyframe against the other side of the loop on probation."""
        probation, snapshot = self._probation, self._map.snapshot
        assert probation is not None
        probation.travel_left -= travel
        old = [id for id in probation.old if id in snapshot.keyframes]
        likeness = snapshot.likeness(
            snapshot.covisible(old, pose, image.points), pose, image.typical_depth
        )
        id = next(iter(likeness), None)
        if id is None or likeness[id] < thresholds.REVIEW_LIKENESS:
            probation.strikes += self._is_elsewhere(pose, image, features, probation)
            return None
        reference, start = self._map.pyramid(snapshot.keyframes[id]), snapshot.poses[id]
        fit = align_with(self._aligner, image, reference, se3.inverse(start) @ pose)
        stats = fit.stats[0]
        agrees = stats.tracked and not (
            stats.sees_through or is_jump(pose, start @ fit.T_world_camera)
        )
        probation.strikes = 0 if agrees else probation.strikes + 1
        return Match(id, fit) if agrees and stats.confirmed else None

    def take_back_if_refuted(self) -> bool:
        probation, graph = self._probation, self._map.graph
        if probation is None:
            return False
        # The robust solver may have disowned the loop's edge, as the graph grew around it.
        disowned = strains(graph.poses, [probation.edge], _SLACK)[0] > thresholds.MAX_DEVIATIONS
        if probation.strikes < thresholds.STRIKES and not disowned:
            return False
        graph.drop_provisional()
        if probation.joined:
            graph.split(*probation.joined, probation.T_measured_believed)
        graph.optimize(range(len(graph.poses)), iterations=10, robust=False)
        self._verifier.refute(probation.T_measured_believed)
        self._probation, self._map.loops = None, self._map.loops - 1
        return True

    def settle(self, now: bool = False) -> tuple[list[int], list[int]] | None:
        """End a probation that has run its course. Returns the young and the old keyframes."""
        probation = self._probation
        if probation is None or not (now or probation.travel_left < 0):
            return None
        keyframes, graph = self._map.keyframes, self._map.graph
        newest = len(graph.poses) - 1
        young = self._map.local(probation.young).keys() | self._map.local(newest).keys()
        graph.keep_provisional()
        self._probation = None
        return sorted(young), [id for id in probation.old if id in keyframes and id not in young]

    def link(self, keyframe: Keyframe, image: Pyramid) -> None:
        """Add edges to the neighbours that see the same, and optimise around the keyframe."""
        graph = self._map.graph
        for match in self._links(keyframe, image, self._map.local(keyframe.id), self._config.links):
            graph.add_edge(match.edge_to(keyframe.id))
        graph.optimize(list(graph.neighbourhood(keyframe.id))[: thresholds.WINDOW], iterations=2)

    def _is_elsewhere(
        self, pose: np.ndarray, image: Pyramid, features: Features, probation: _Probation
    ) -> bool:
        """Whether a place is recognised that lies nearer to where we would be without the loop.
        A segment had no place of its own, so any other will do."""
        snapshot, without = self._map.snapshot, se3.inverse(probation.T_measured_believed) @ pose
        earlier = [id for id in snapshot.ids() if id < probation.young]
        for match in recognise(self._aligner, snapshot, earlier, image, features):
            T_measured_world = se3.inverse(match.T_world_camera(snapshot))
            with_loop, without_loop = se3.distance(T_measured_world @ [pose, without])
            if with_loop > max(0 if probation.joined else 2 * without_loop, thresholds.SAME_PLACE):
                return True
        return False

    def _link_late(self, id: int, old: list[int], provisional: bool) -> None:
        map = self._map
        for young in range(id - 1, id - 1 - thresholds.LATE_LINKS, -1):
            if (keyframe := map.keyframes.get(young)) is None:
                continue
            image = map.pyramid(keyframe)
            linked = map.graph.distances(young, 1.0)
            others = {other: 1.0 for other in old if other not in linked}
            for match in self._links(keyframe, image, others, 2):
                map.graph.add_edge(match.edge_to(young), provisional)

    def _links(
        self, keyframe: Keyframe, image: Pyramid, travels: dict[int, float], most: int
    ) -> Iterator[Match]:
        graph = self._map.graph
        partners = self._partners(keyframe, image, travels)[:most]
        for match in self._measure(keyframe, image, partners):
            other = match.keyframe
            path = graph.covariance_between(keyframe.id, other)
            belief = PoseBelief(keyframe.stamp, graph.poses[keyframe.id], path)
            if belief.allows(other, graph.poses[other] @ match.fit.T_world_camera):
                yield match

    def _is_torn(self, before: np.ndarray, loop: Edge) -> bool:
        graph = self._map.graph
        old, new = (strains(poses, graph.edges, _SLACK) for poses in (before, graph.poses))
        old[[edge is loop for edge in graph.edges]] = 0
        return bool((new - old).max() > thresholds.MAX_DEVIATIONS)

    def _partners(self, keyframe: Keyframe, image: Pyramid, local: dict[int, float]) -> list[int]:
        """By turns the keyframe most alike, and the one that an edge would bring nearest."""
        snapshot = self._map.snapshot
        ids, pose = sorted(local.keys() - {keyframe.id}), snapshot.poses[keyframe.id]
        overlaps = snapshot.covisible(ids, pose, image.points)
        left = {id: share for id, share in overlaps.items() if share > thresholds.LINK_OVERLAP}
        alike = snapshot.likeness(left, pose, image.typical_depth)
        useful = sorted(left, key=lambda id: -(left[id] ** 2) * local[id])
        by_turns = dict.fromkeys(id for pair in zip(alike, useful, strict=True) for id in pair)
        return list(by_turns)

    def _measure(self, keyframe: Keyframe, image: Pyramid, ids: list[int]) -> list[Match]:
        poses, others = self._map.graph.poses, [self._map.keyframes[id] for id in ids]
        pyramids = [self._map.pyramid(other) for other in others]
        starts = [se3.inverse(poses[id]) @ poses[keyframe.id] for id in ids]
        fits = align_with_each(self._aligner, image, list(zip(pyramids, starts, strict=True)))
        observations = [
            self._shutter.begin_observing(image, keyframe.shutter, pyramid, other.shutter, fit)
            for other, pyramid, fit in zip(others, pyramids, fits, strict=True)
            if fit.stats[0].confirmed and other.image.camera == keyframe.image.camera
        ]
        for learn in observations:
            learn()
        return [Match(id, fit) for id, fit in zip(ids, fits, strict=True) if fit.stats[0].confirmed]
