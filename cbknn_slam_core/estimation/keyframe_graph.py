"""The keyframes' poses and the edges between them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from cbknn_slam_core.estimation import pose_graph
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3

METRES_PER_RADIAN = 0.5
DRIFT_PER_METRE = 0.02
LOCAL_TRAVEL = 4.0
"""Keyframes within this much travel have not drifted apart."""
LINE_OF_SIGHT = 6.0
"""Nor have those up to this much farther along a line of sight, which see the same far wall."""


def travel(T: np.ndarray) -> float:
    """A motion's length, as a measure of the drift that it may bring."""
    return float(se3.distance(T) + METRES_PER_RADIAN * se3.angle(T))


class KeyframeGraph:
    """`poses` and `segments` are replaced, never written to, so that snapshots can share them."""

    def __init__(self) -> None:
        self.poses = np.zeros((0, 4, 4))
        self.segments = np.zeros(0, int)
        self.edges: list[Edge] = []
        self._incident: dict[int, list[int]] = defaultdict(list)

    def add_node(self, T_world_keyframe: np.ndarray, segment: int) -> int:
        self.poses = np.concatenate([self.poses, T_world_keyframe[None]])
        self.segments = np.append(self.segments, segment)
        return len(self.poses) - 1

    def add_edge(self, edge: Edge) -> None:
        for node in (edge.a, edge.b):
            self._incident[node].append(len(self.edges))
        self.edges.append(edge)

    def distances(self, source: int, limit: float = math.inf) -> dict[int, float]:
        """Dijkstra: the least travel to each node within `limit`, nearest first. SciPy's would
        need the whole graph rebuilt for every keyframe; this only visits the neighbourhood."""
        found: dict[int, float] = {}
        frontier = [(0.0, source)]
        while frontier and frontier[0][0] <= limit:
            distance, node = heapq.heappop(frontier)
            if node in found:
                continue
            found[node] = distance
            for edge in map(self.edges.__getitem__, self._incident[node]):
                if (other := edge.a + edge.b - node) not in found:
                    heapq.heappush(frontier, (distance + edge.travel, other))
        return found

    def neighbourhood(self, source: int) -> dict[int, float]:
        """The nodes whose Gaussians are rendered with this one's, and their travel from it. The
        rest of the map costs nothing, and cannot mislead before a loop is closed."""
        distances = self.distances(source, LOCAL_TRAVEL + LINE_OF_SIGHT)
        poses = self.poses[list(distances)]
        lines = poses[:, :3, 3] - poses[0, :3, 3]
        lengths = np.linalg.norm(lines, axis=1)
        ahead = np.maximum(lines @ poses[0, :3, 2], -np.sum(lines * poses[:, :3, 2], axis=1))
        limits = LOCAL_TRAVEL + np.where(ahead > 0.3 * lengths, lengths, 0)
        return {
            node: travel
            for (node, travel), limit in zip(distances.items(), limits, strict=True)
            if travel <= limit
        }

    def optimize(self, nodes: Iterable[int], iterations: int, robust: bool = True) -> None:
        """Optimise these poses. The oldest of each segment defines its frame, and stays."""
        free = set(nodes) - set(np.unique(self.segments, return_index=True)[1].tolist())
        touching = sorted({index for node in free for index in self._incident[node]})
        edges = [self.edges[index] for index in touching]
        self.poses = pose_graph.optimize(self.poses, edges, free, iterations, robust)

    def join(self, edge: Edge) -> None:
        """Move the younger of the edge's two segments into the older one's frame."""
        T_a_world_b_world = self.poses[edge.a] @ edge.T_a_b @ se3.inverse(self.poses[edge.b])
        a, b = self.segments[[edge.a, edge.b]]
        moved = self.segments == max(a, b)
        T_old_young = T_a_world_b_world if a < b else se3.inverse(T_a_world_b_world)
        self.poses = np.where(moved[:, None, None], T_old_young @ self.poses, self.poses)
        self.segments = np.where(moved, min(a, b), self.segments)
