"""Weighs later views for and against each open loop, and sets the loop's switch.

While a loop is open, the Gaussians on its two sides are kept apart, so that nothing is lost if it
is switched off. Each view is compared with the keyframes on the other side.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Pyramid
from cbknn_slam_core.estimation.keyframe_graph import LINE_OF_SIGHT, LOCAL_TRAVEL, Loop
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.recognition import thresholds
from cbknn_slam_core.recognition.matching import Match, align_with, conflict, recognise
from cbknn_slam_core.recognition.verifier import is_jump


@dataclass(frozen=True)
class Visit:
    """One view of a moving camera."""

    anchor: int
    T_world_camera: np.ndarray
    image: Pyramid
    features: Features
    travel: float
    """Metres since the last view."""
    first_node: int
    """Keyframes before this one were made before the camera was last relocalised."""


@dataclass(frozen=True)
class Comparison:
    """Of a view with the most similar of some keyframes. Neither is set if none is similar."""

    match: Match | None = None
    differs: bool = False


def proving_travel(loop: Loop) -> float:
    """Metres of agreeing views that prove a loop. A longer jump can reach a larger look-alike."""
    return LOCAL_TRAVEL + 2 * min(loop.jump, LINE_OF_SIGHT)


class LoopReviewer:
    def __init__(self, map: Map, aligner: Aligner) -> None:
        self._map, self._aligner = map, aligner

    def review(self, visit: Visit) -> dict[int, Match]:
        """Update the evidence of the open loops nearby. Returns, by loop, the keyframe on its
        other side that the view agrees with."""
        graph, matches = self._map.graph, {}
        reach = max(map(proving_travel, graph.open_loops), default=0)
        for id, far_end in graph.crossings(visit.anchor, reach).items():
            graph.loops[id], match = self._weighed(graph.loops[id], far_end, visit)
            if match:
                matches[id] = match
        return matches

    def proven(self) -> list[Loop]:
        return [each for each in self._map.graph.open_loops if each.support > proving_travel(each)]

    def refuted(self) -> list[Loop]:
        """By the views, or by the graph: its robust solver leaves a false loop's edge strained."""
        graph = self._map.graph
        return [
            loop
            for loop in graph.open_loops
            if (loop.against or 0) > thresholds.REFUTING_TRAVEL
            or graph.strain(loop, thresholds.EDGE_SLACK) > thresholds.MAX_DEVIATIONS
        ]

    def _weighed(self, loop: Loop, far_end: int, visit: Visit) -> tuple[Loop, Match | None]:
        map, pose = self._map, visit.T_world_camera
        own = map.local(visit.anchor)
        sides = (
            [id for id in map.local(far_end) if id not in own],
            [id for id in own if id < visit.first_node],
        )
        correction = loop.correction(map.graph.poses)
        if map.graph.nearer(visit.anchor, loop.old, loop.young) == loop.young:
            correction = se3.inverse(correction)
        without = correction @ pose
        there = self._compare(sides[0], pose, visit.image)
        if not (there.match or there.differs):
            contradicted = self._is_elsewhere(loop, visit, without)
        elif there.differs == self._compare(sides[1], pose, visit.image).differs:
            contradicted = False  # either all is well, or the scene has changed since both
        else:
            # A difference that would remain without the loop is a change of the scene too.
            side = sides[0] if there.differs else sides[1]
            otherwise = without if there.differs else se3.inverse(correction) @ pose
            contradicted = not self._compare(side, otherwise, visit.image).differs
        if contradicted:
            against = 0.0 if loop.against is None else loop.against + visit.travel
            return replace(loop, against=against), there.match
        if there.match:
            loop = replace(loop, support=loop.support + visit.travel, against=None)
        return loop, there.match

    def _compare(self, ids: Iterable[int], pose: np.ndarray, image: Pyramid) -> Comparison:
        snapshot = self._map.snapshot
        overlaps = snapshot.covisible(ids, pose, image.points)
        likeness = snapshot.likeness(overlaps, pose, image.typical_depth)
        id = next(iter(likeness), None)
        if id is None or likeness[id] < thresholds.REVIEW_LIKENESS:
            return Comparison()
        reference, start = self._map.pyramid(snapshot.keyframes[id]), snapshot.poses[id]
        fit = align_with(self._aligner, image, reference, se3.inverse(start) @ pose)
        stats = fit.stats[0]
        if not stats.tracked or stats.sees_through or is_jump(pose, start @ fit.T_world_camera):
            return Comparison(differs=True)
        return Comparison(Match(id, fit))

    def _is_elsewhere(self, loop: Loop, visit: Visit, without: np.ndarray) -> bool:
        """Whether the view is recognised only far from its pose, and nearer to where it would be
        without the loop. A joined segment had no place of its own, so any other place counts
        that suits the rest of it about as well."""
        if loop.jump < thresholds.SAME_PLACE and loop.joined is None:
            return False
        snapshot = self._map.snapshot
        earlier = [id for id in snapshot.ids() if id < loop.young]
        matches = recognise(self._aligner, snapshot, earlier, visit.image, visit.features)
        if not matches:
            return False
        T_measured_world = se3.inverse(np.array([x.T_world_camera(snapshot) for x in matches]))
        with_loop, without_loop = (
            se3.distance(T_measured_world @ pose) for pose in (visit.T_world_camera, without)
        )
        if with_loop.min() <= thresholds.SAME_PLACE:
            return False
        if loop.joined is None:
            return bool((with_loop > 2 * without_loop).any())
        ours = [id for id in self._map.local(visit.anchor) if id >= loop.joined[0]]
        if not ours:
            return True
        others = [id for id in earlier if id < loop.joined[0]]
        corrections = np.eye(4), *se3.inverse(visit.T_world_camera @ T_measured_world)
        here, *there = (conflict(snapshot, ours, others, T) for T in corrections)
        return min(there) < here + thresholds.MOVED_SHARE / 5
