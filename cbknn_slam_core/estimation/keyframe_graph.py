"""The keyframes' poses, the factors between them, and how well each pose is known.

A pose's covariance is that of a twist in the world frame, so that those along a path add up.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from cbknn_slam_core.estimation import pose_graph
from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.attitude import Attitude, levelled
from cbknn_slam_core.estimation.kalman import Belief, diagonal
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3

METRES_PER_RADIAN = 0.5
LOCAL_TRAVEL = 4.0
"""Keyframes within this much travel have not drifted apart."""
LINE_OF_SIGHT = 6.0
"""Keyframes up to this much farther are neighbours too if they lie along the line of sight, since
they see the same far wall."""
_SHARP = 0.02
"""Metres. An edge's deviation beyond this adds to its travel."""
_GUESSED = 0.06
"""Metres of further deviation. Such an edge crosses a blind stretch, where no other backs it."""
_PARALLEL_EDGES = 4.0
"""Any other edge's variance is divided by this along a path, because parallel edges back it. An
open loop's edges share one match, and do not."""
_LEAST_COVARIANCE = diagonal(2e-4, 1e-4)
_NARROW_VIEW = diagonal(0.01, 0.005)
"""Added to the edges of a mostly hidden view. In a strip of the room a slide looks like a turn, so
small errors of calibration bias the alignment without showing in its residuals."""


def travel(T: np.ndarray) -> float:
    """A motion's length, as a measure of the drift that it may bring."""
    return float(se3.distance(T) + METRES_PER_RADIAN * se3.angle(T))


def systematic_drift(T_world_camera: np.ndarray, length: float) -> np.ndarray:
    """What so much travel adds here, beyond the noise that alignments can measure."""
    drift = length * diagonal(limits.DRIFT_POSITION, limits.DRIFT_ANGLE)
    return se3.moved_covariance(T_world_camera, drift)


def measured_edge(a: int, b: int, T_a_b: np.ndarray, covariance: np.ndarray) -> Edge:
    """`covariance` is of a twist in b's frame."""
    values, vectors = np.linalg.eigh(covariance)
    covariance = (vectors * values.clip(0)) @ vectors.T + _LEAST_COVARIANCE
    information = np.linalg.inv(covariance)
    deviation = math.sqrt(max(values[-1], 0))
    length = travel(T_a_b) + max(deviation - _SHARP, 0) / limits.DRIFT_PER_METRE
    return Edge(a, b, T_a_b, (information + information.T) / 2, length)


@dataclass(frozen=True)
class Loop:
    """A switch on the edges of a loop closure that made the pose jump, or joined a segment.

    A loop is open while it is on and not yet proven. Its edges then correct the poses, but do not
    make neighbours of their ends.
    """

    old: int
    young: int
    T_old_young: np.ndarray
    """As the match measured it."""
    T_old_believed: np.ndarray
    """Where the young node was before the loop."""
    joined: tuple[int, int] | None = None
    """The first node and the number of the segment that it joined."""
    on: bool = True
    support: float = 0.0
    """Metres of travel over which views have agreed with it."""
    against: float | None = None
    """Metres of contradicting views after the first one. None if the last view agreed."""

    @property
    def jump(self) -> float:
        """In metres."""
        return float(se3.distance(se3.inverse(self.T_old_believed) @ self.T_old_young))

    def correction(self, poses: np.ndarray) -> np.ndarray:
        """T_with_without: how the loop moves its young side in the world."""
        believed = poses[self.old] @ self.T_old_believed if self.on else poses[self.young]
        return poses[self.old] @ self.T_old_young @ se3.inverse(believed)


class KeyframeGraph:
    """`poses` and `segments` are replaced, never written to, so that snapshots can share them."""

    def __init__(self) -> None:
        self.poses = np.zeros((0, 4, 4))
        self.segments = np.zeros(0, int)
        self.edges: list[Edge] = []
        self.attitudes: dict[int, Attitude] = {}
        self.narrow: set[int] = set()
        """Nodes whose view was mostly hidden, with no odometry to make up for it."""
        self.loops: dict[int, Loop] = {}
        """By their young nodes. A proven loop is removed, and its edges become ordinary ones."""
        self._incident: dict[int, list[int]] = defaultdict(list)
        self.covariances: dict[int, np.ndarray] = {}

    def add_node(self, T_world_keyframe: np.ndarray, segment: int) -> int:
        self.poses = np.concatenate([self.poses, T_world_keyframe[None]])
        self.segments = np.append(self.segments, segment)
        return len(self.poses) - 1

    def add_edge(self, edge: Edge) -> Edge:
        """Returns it as it is held: a narrow view at either end adds to its covariance."""
        if not self.narrow.isdisjoint((edge.a, edge.b)):
            information = np.linalg.inv(np.linalg.inv(edge.information) + _NARROW_VIEW)
            edge = replace(edge, information=(information + information.T) / 2)
        self._hold(edge)
        return edge

    @property
    def open_loops(self) -> list[Loop]:
        return [loop for loop in self.loops.values() if loop.on]

    def switch_off(self, loop: Loop) -> None:
        """Remove the loop's edges, and split off the segment that it joined unless another loop
        holds that. The caller solves the graph again."""
        kept = [edge for edge in self.edges if edge.loop != loop.young]
        self.edges, self._incident, self.covariances = [], defaultdict(list), {}
        for edge in kept:
            self._hold(edge)
        self.loops[loop.young] = off = replace(loop, on=False)
        if loop.joined:
            self._split(off, *loop.joined)

    def strain(self, loop: Loop, slack: tuple[float, float]) -> float:
        """The error of the loop's own measurement, in deviations of `slack` metres and radians."""
        motion = se3.inverse(self.poses[loop.old]) @ self.poses[loop.young]
        error = se3.log(se3.inverse(loop.T_old_young) @ motion)
        return float(np.linalg.norm(error / np.repeat(slack, 3)))

    def crossings(self, source: int, limit: float) -> dict[int, int]:
        """For each open loop within `limit`, the far end of its nearest edge."""
        far_ends: dict[int, int] = {}
        for node, _, _ in self._paths(source, limit, self._is_open):
            for edge in (self.edges[index] for index in self._incident[node]):
                if edge.loop in self.loops:
                    far_ends.setdefault(edge.loop, self._other(edge, node))
        return far_ends

    def nearer(self, source: int, a: int, b: int) -> int | None:
        """Which of two nodes is reached first, without crossing an open loop."""
        nodes = (node for node, _, _ in self._paths(source, closed=self._is_open))
        return next((node for node in nodes if node in (a, b)), None)

    def loop_between(self, source: int, target: int) -> int | None:
        """An open loop that the shortest path crosses."""
        path = self._path(source, target) or []
        return next((edge.loop for edge in path if self._is_open(edge)), None)

    def distances(self, source: int, limit: float = math.inf) -> dict[int, float]:
        """The least travel to each node within `limit`, nearest first."""
        return {node: distance for node, distance, _ in self._paths(source, limit)}

    def neighbourhood(self, source: int, across_loops: bool = False) -> dict[int, float]:
        """The nodes whose Gaussians are rendered with this one's, and their travel from it. The
        rest of the map costs nothing, and cannot mislead before a loop is closed."""
        closed = None if across_loops else self._is_open
        paths = self._paths(source, LOCAL_TRAVEL + LINE_OF_SIGHT, closed)
        distances = {node: distance for node, distance, _ in paths}
        poses = self.poses[list(distances)]
        lines = poses[:, :3, 3] - poses[0, :3, 3]
        lengths = np.linalg.norm(lines, axis=1)
        ahead = np.maximum(lines @ poses[0, :3, 2], -np.sum(lines * poses[:, :3, 2], axis=1))
        reaches = LOCAL_TRAVEL + np.where(ahead > 0.3 * lengths, lengths, 0)
        same = self.segments[list(distances)] == self.segments[source]
        return {
            node: travel
            for (node, travel), reach, inside in zip(distances.items(), reaches, same, strict=True)
            if inside and travel <= reach
        }

    def covariance(self, node: int) -> np.ndarray:
        """Relative to its segment's origin, along the shortest path. Parallel edges share most
        of their errors, so solving for the marginal would overrate them."""
        if node in self.covariances:
            return self.covariances[node]
        inside = (self.edges[index] for index in self._incident[node])
        known = [e for e in inside if self._other(e, node) in self.covariances]
        if known and all(self.segments[e.a] == self.segments[e.b] for e in known):
            options = [self._propagated(edge, node) for edge in known]
            here = se3.inverse(self.poses[node])
            spreads = [se3.moved_covariance(here, option)[:3, :3].trace() for option in options]
            self.covariances[node] = options[int(np.argmin(spreads))]
        else:
            for other, _, edge in self._paths(int(np.argmax(self.segments == self.segments[node]))):
                self.covariances[other] = self._propagated(edge, other)
            for other in np.flatnonzero(self.segments != self.segments[node]).tolist():
                self.covariances.pop(other, None)
        return self.covariances.setdefault(node, np.zeros((6, 6)))

    def covariance_between(self, source: int, target: int) -> np.ndarray | None:
        """Along the shortest path, if there is one."""
        if (path := self._path(source, target)) is None:
            return None
        return sum(map(self._edge_covariance, path), np.zeros((6, 6)))

    def optimize(self, nodes: Iterable[int], iterations: int, robust: bool = True) -> None:
        """Optimise these poses. The oldest of each segment defines its frame, so it keeps its
        position and heading; gravity or the floor may still tilt it."""
        roots = set(np.unique(self.segments, return_index=True)[1].tolist())
        free = set(nodes) - (roots - self.attitudes.keys())
        touching = sorted({index for node in free for index in self._incident[node]})
        edges = [self.edges[index] for index in touching]
        edges = [edge for edge in edges if self.segments[edge.a] == self.segments[edge.b]]
        self.poses = pose_graph.optimize(
            self.poses, edges, free, iterations, robust, self.attitudes, roots
        )
        if not robust:
            self.covariances = {}

    def join(self, edge: Edge) -> tuple[int, int]:
        """Move the younger of the edge's two segments into the older one's frame. Returns its
        first node and its number."""
        T_a_world_b_world = self.poses[edge.a] @ edge.T_a_b @ se3.inverse(self.poses[edge.b])
        a, b = self.segments[[edge.a, edge.b]].tolist()
        moved = np.flatnonzero(self.segments == max(a, b))
        self._move(moved, min(a, b), T_a_world_b_world if a < b else se3.inverse(T_a_world_b_world))
        return int(moved[0]), max(a, b)

    def _split(self, loop: Loop, first: int, segment: int) -> None:
        """The edge that leads to a segment's first node is only a guess, and holds nothing."""

        def closed(edge: Edge) -> bool:
            apart = self.segments[edge.a] != self.segments[edge.b]
            return bool(apart or (edge.b == first and edge.a < first))

        nodes = [node for node, _, _ in self._paths(first, closed=closed)]
        if (loop.young in nodes) != (loop.old in nodes):
            back = self.poses[loop.old] @ loop.T_old_believed @ se3.inverse(self.poses[loop.young])
            self._move(np.array(nodes), segment, back if loop.young in nodes else se3.inverse(back))

    def _is_open(self, edge: Edge) -> bool:
        return edge.loop in self.loops

    def _hold(self, edge: Edge) -> None:
        for node in (edge.a, edge.b):
            self._incident[node].append(len(self.edges))
        self.edges.append(edge)

    def _move(self, nodes: np.ndarray, segment: int, T_new_old: np.ndarray) -> None:
        self.poses, self.segments = self.poses.copy(), self.segments.copy()
        self.poses[nodes], self.segments[nodes] = T_new_old @ self.poses[nodes], segment
        self.covariances = {}

    def _path(self, source: int, target: int) -> list[Edge] | None:
        """The shortest one, from the target back."""
        arrivals = {}
        for node, _, edge in self._paths(source):
            arrivals[node] = edge
            if node == target:
                path = []
                while edge := arrivals[node]:
                    path.append(edge)
                    node = self._other(edge, node)
                return path
        return None

    def _paths(
        self, source: int, limit: float = math.inf, closed: Callable[[Edge], bool] | None = None
    ) -> Iterator[tuple[int, float, Edge | None]]:
        """Dijkstra: each node, its travel and the edge that leads to it. SciPy's would need the
        whole graph rebuilt for every keyframe; this only visits the neighbourhood."""
        found, frontier = set(), [(0.0, source, -1)]
        while frontier and frontier[0][0] <= limit:
            distance, node, arrival = heapq.heappop(frontier)
            if node in found:
                continue
            found.add(node)
            yield node, distance, self.edges[arrival] if arrival >= 0 else None
            for index in self._incident[node]:
                edge = self.edges[index]
                if (other := edge.a + edge.b - node) not in found and not (closed and closed(edge)):
                    heapq.heappush(frontier, (distance + edge.travel, other, index))

    def _propagated(self, edge: Edge | None, node: int) -> np.ndarray:
        if edge is None:
            return np.zeros((6, 6))
        total = self.covariances[self._other(edge, node)] + self._edge_covariance(edge)
        if (attitude := self.attitudes.get(node)) is None:
            return total
        pose = self.poses[node]
        belief = Belief(np.zeros(6), se3.moved_covariance(se3.inverse(pose), total))
        height = None if attitude.floor in (None, node) else 0.0
        belief, _ = belief.given(levelled(pose, attitude, height))
        return se3.moved_covariance(pose, belief.covariance)

    def _edge_covariance(self, edge: Edge) -> np.ndarray:
        pose = self.poses[edge.b]
        measured = se3.moved_covariance(pose, np.linalg.inv(edge.information))
        length = travel(edge.T_a_b)
        backed = edge.travel < length + _GUESSED / limits.DRIFT_PER_METRE
        backed &= not self._is_open(edge)
        return measured / (_PARALLEL_EDGES if backed else 1) + systematic_drift(pose, length)

    @staticmethod
    def _other(edge: Edge, node: int) -> int:
        return edge.a + edge.b - node
