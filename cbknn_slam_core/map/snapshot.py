"""The kept keyframes and their poses at one moment, which any thread may read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from cbknn_slam_core.alignment.word_index import WordIndex
from cbknn_slam_core.estimation.attitude import Attitude
from cbknn_slam_core.estimation.keyframe_graph import Loop
from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.map.keyframe import OUTLINE_SIZE, Keyframe
from cbknn_slam_core.map.survey import Survey

MAP_SEGMENT = 0
MAX_VIEW_ANGLE = np.radians(70)
UNTURNED = np.eye(4)


@dataclass(frozen=True)
class OdomAnchor:
    """Ties the odometry frame to a keyframe, so that it follows every correction of the map."""

    anchor: int
    T_anchor_odom: np.ndarray


@dataclass(frozen=True)
class MapSnapshot:
    keyframes: Mapping[int, Keyframe] = field(default_factory=dict)
    poses: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 4)))
    """(ids, 4, 4) T_world_keyframe. An id keeps its pose after its keyframe is forgotten."""
    segments: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """(ids,). Each segment has a world frame of its own until a loop joins it to another."""
    surveys: Mapping[int, Survey] = field(default_factory=dict)
    levelled: bool = False
    covariances: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Of the poses, as twists in the world frame; those that the graph has worked out."""
    edges: tuple[Edge, ...] = ()
    attitudes: Mapping[int, Attitude] = field(default_factory=dict)
    words: WordIndex = field(default_factory=WordIndex)
    T_level_start: np.ndarray = field(default_factory=lambda: UNTURNED)
    """From the frame in which the map began or was loaded. The same object until the next turn."""
    loops: tuple[Loop, ...] = ()
    """Those that are open, or were switched off."""
    loaded_nodes: int = 0
    """The nodes before this came from a file, so their stamps may be of another clock."""

    @property
    def last_segment(self) -> int:
        """The highest number in use. A segment that an open loop joined may yet be split off."""
        joined = [loop.joined[1] for loop in self.loops if loop.joined]
        return max([int(self.segments.max(initial=MAP_SEGMENT)), *joined])

    def place(
        self, anchor: int, T_world_camera: np.ndarray, T_odom_camera: np.ndarray
    ) -> OdomAnchor:
        T_anchor_camera = se3.inverse(self.poses[anchor]) @ T_world_camera
        return OdomAnchor(anchor, se3.orthonormalized(T_anchor_camera @ se3.inverse(T_odom_camera)))

    def T_world_odom(self, odom_anchor: OdomAnchor) -> np.ndarray:
        return self.poses[odom_anchor.anchor] @ odom_anchor.T_anchor_odom

    def timing_of(self, camera: Camera) -> np.ndarray:
        """The shutter timing that this camera's newest keyframe was given."""
        own = [id for id, keyframe in self.keyframes.items() if keyframe.image.camera == camera]
        return self.keyframes[max(own)].shutter.timing if own else np.zeros(3)

    def ids(self, segment: int = MAP_SEGMENT) -> list[int]:
        return [
            id for id in np.flatnonzero(self.segments == segment).tolist() if id in self.keyframes
        ]

    def trajectory(self) -> Trajectory:
        ids = self.ids()
        return Trajectory(np.array([self.keyframes[id].stamp for id in ids]), self.poses[ids])

    def covisible(
        self, ids: Iterable[int], T_world_camera: np.ndarray, points: np.ndarray
    ) -> dict[int, float]:
        """The share of a camera's `points` (N, 3) that each keyframe sees too, highest first."""
        chosen = np.fromiter(ids, int)
        T_keyframes_camera = se3.inverse(self.poses[chosen]) @ T_world_camera
        reach = 2 * points[:, 2].max(initial=0)
        facing = T_keyframes_camera[:, 2, 2] > np.cos(MAX_VIEW_ANGLE)
        near = facing & (se3.distance(T_keyframes_camera) < reach)
        if not near.any():
            return {}
        chosen = chosen[near]
        outlines = [self.keyframes[id].outline for id in chosen.tolist()]
        depths = np.array([depth for depth, _ in outlines])
        fx, fy, cx, cy = np.array([intrinsics for _, intrinsics in outlines]).T[..., None]
        x, y, z = se3.transform(T_keyframes_camera[near], points).transpose(2, 0, 1)
        ahead = np.maximum(z, 1e-3)
        u, v = fx * x / ahead + cx, fy * y / ahead + cy
        inside = (z > 0) & (u >= 0) & (u < OUTLINE_SIZE[0]) & (v >= 0) & (v < OUTLINE_SIZE[1])
        rows, columns = (v * inside).astype(int), (u * inside).astype(int)
        farthest = depths[np.arange(len(chosen))[:, None], rows, columns]
        shares = (inside & (z < 1.05 * farthest + 0.05)).mean(1)
        order = np.argsort(-shares, kind="stable")
        return {int(chosen[i]): float(shares[i]) for i in order if shares[i] > 0}

    def likeness(
        self, overlaps: Mapping[int, float], T_world_camera: np.ndarray, depth: float
    ) -> dict[int, float]:
        """Overlaps less a penalty for the baseline, highest first: a keyframe far behind the camera
        sees all that it does, but coarsely."""
        baselines = np.linalg.norm(
            self.poses[list(overlaps), :3, 3] - T_world_camera[:3, 3], axis=1
        )
        scores = np.array(list(overlaps.values())) - 0.5 * baselines / depth
        return dict(sorted(zip(overlaps, scores.tolist(), strict=True), key=lambda pair: -pair[1]))
