"""Ties each kept keyframe to the earlier ones that see the same place.

The verifier says whether a match is a loop, this applies it, and the reviewer may switch it off.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.alignment.shutter import ShutterCalibration
from cbknn_slam_core.config import LoopConfig
from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.estimation.keyframe_graph import LINE_OF_SIGHT, LOCAL_TRAVEL, Loop
from cbknn_slam_core.estimation.pose_graph import Edge, strains
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.recognition import thresholds
from cbknn_slam_core.recognition.furniture import Piece, may_have_moved
from cbknn_slam_core.recognition.matching import Match, align_with_each, match_at, recognise
from cbknn_slam_core.recognition.verifier import PoseBelief, Verifier, is_jump


class LoopCloser:
    def __init__(
        self, map: Map, aligner: Aligner, config: LoopConfig, shutter: ShutterCalibration
    ) -> None:
        self._map, self._aligner, self._config, self._shutter = map, aligner, config, shutter
        self._verifier = Verifier()
        self.has_odometry = False
        """Whether the job under way has it."""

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
        matches = [x for x in matches if not self._rests_on_moved_piece(belief, x, image, features)]
        return self._verifier.judge(snapshot, belief, matches)

    def close(self, id: int, match: Match) -> bool:
        """Add the loop's edge and solve. False, with no pose changed, if that tears the graph."""
        graph, other = self._map.graph, match.keyframe
        edge, before = match.edge_to(id), graph.poses
        young = self._map.local(id)
        old = [each for each in self._map.local(other) if each not in young]
        # A loop within the keyframe's neighbourhood moves only that.
        distances = graph.distances(id, LOCAL_TRAVEL + LINE_OF_SIGHT)
        distances = distances if other in distances else graph.distances(id)
        T_old_believed = se3.inverse(before[other]) @ before[id]
        joined = graph.join(edge) if graph.segments[id] != graph.segments[other] else None
        if jump := joined is not None or is_jump(T_old_believed, edge.T_a_b):
            graph.loops[id] = Loop(other, id, edge.T_a_b, T_old_believed, joined)
        # A small correction is only as true as the open loop that brought its ends together.
        loop = id if jump else graph.loop_between(id, other)
        edge = graph.add_edge(replace(edge, loop=loop))
        if not joined:
            # Robust weights would take the new edge, which alone disagrees, for the outlier.
            graph.optimize(distances, iterations=5, robust=False)
            if jump and self._is_torn(before, edge):
                graph.switch_off(graph.loops[id])
                graph.poses = before
                return False
        self._link_late(id, old, loop)
        self._map.loops += jump or distances[other] > LOCAL_TRAVEL + edge.travel
        return True

    def link(self, keyframe: Keyframe, image: Pyramid) -> None:
        """Add edges to the neighbours that see the same, and optimise around the keyframe."""
        graph = self._map.graph
        for edge in self._links(keyframe, image, self._map.local(keyframe.id), self._config.links):
            graph.add_edge(edge)
        graph.optimize(list(graph.neighbourhood(keyframe.id))[: thresholds.WINDOW], iterations=2)

    def _link_late(self, id: int, old: list[int], loop: int | None) -> None:
        """The keyframes before the loop saw the place first. Tie them to it too: all recent ones,
        and earlier ones until one does not match."""
        map, young = self._map, id - 1
        recent = map.graph.distances(id, thresholds.LATE_TRAVEL)
        while keyframe := map.keyframes.get(young):
            linked = map.graph.distances(young, 1.0)
            others = {other: 1.0 for other in old if other not in linked}
            edges = list(self._links(keyframe, map.pyramid(keyframe), others, 2))
            for edge in edges:
                map.graph.add_edge(replace(edge, loop=loop))
            if not edges and young not in recent:
                return
            young -= 1

    def _links(
        self, keyframe: Keyframe, image: Pyramid, travels: dict[int, float], most: int
    ) -> Iterator[Edge]:
        graph = self._map.graph
        partners = self._partners(keyframe, image, travels)[:most]
        for match in self._measure(keyframe, image, partners):
            other = match.keyframe
            path = graph.covariance_between(keyframe.id, other)
            belief = PoseBelief(keyframe.stamp, graph.poses[keyframe.id], path)
            allowed = belief.allows(other, graph.poses[other] @ match.fit.T_world_camera)
            if allowed and not self._rests_on_moved_piece(belief, match, image, keyframe.features):
                yield match.edge_to(keyframe.id, belief.own_covariance)

    def _rests_on_moved_piece(
        self, belief: PoseBelief, match: Match, image: Pyramid, features: Features
    ) -> bool:
        """A surprising match with one piece of furniture more likely shows that the piece moved."""
        id = match.keyframe
        pose = self._map.graph.poses[id] @ match.fit.T_world_camera
        if belief.expects(id, pose, self._map.levelled):
            return False
        snapshot = self._map.snapshot
        if not may_have_moved(snapshot, id, belief.stamp, self.has_odometry):
            return False
        piece = Piece.matched(snapshot, id, image, features, pose)
        return not piece.is_borne_out(
            self._aligner, snapshot, [id], image, pose, belief.T_world_camera
        )

    def _is_torn(self, before: np.ndarray, loop: Edge) -> bool:
        graph, slack = self._map.graph, diagonal(*thresholds.EDGE_SLACK)
        old, new = (strains(poses, graph.edges, slack) for poses in (before, graph.poses))
        old[[edge is loop for edge in graph.edges]] = 0
        return bool((new - old).max() > thresholds.MAX_DEVIATIONS)

    def _partners(self, keyframe: Keyframe, image: Pyramid, local: dict[int, float]) -> list[int]:
        """Alternately the most similar keyframe, and the one whose path an edge shortens most."""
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
