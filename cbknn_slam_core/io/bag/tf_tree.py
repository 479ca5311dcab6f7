"""A bag's TF tree over time."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.frame_ids import tf_frame
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.storage import TF, Bag
from cbknn_slam_core.io.files.trajectory_file import trajectory_from_rows
from cbknn_slam_core.io.images.image_messages import stamp_seconds

TRUTH = re.compile(r"(?i)truth|mocap|vicon|optitrack|qualisys|(?<![a-z])(gt|true)(?![a-z])")
"""Topics and frames with such names never reach the estimate."""


def is_odom_frame(frame: str) -> bool:
    """By REP 105's name, so that a world frame from motion capture is never taken for it."""
    return "odom" in frame.rpartition("/")[2].lower() and not TRUTH.search(frame)


def pose_row(stamp: float, p: Any, q: Any) -> list[float]:
    return [stamp, p.x, p.y, p.z, q.x, q.y, q.z, q.w]


class TfTree:
    def __init__(self, bag: Bag) -> None:
        self._rows: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
        topics = [topic for topic in bag.topics_of(TF) if not TRUTH.search(topic)]
        with suppress(InputError):  # the images' reader names a bag that is cut off
            for record in bag.records(*topics):
                for each in record.message.transforms if record.message else ():
                    self._add(each, record.topic.endswith("_static"))
        # Where motion capture gives a frame a second parent, the robot's own counts.
        edges = sorted(self._rows, key=lambda e: (is_odom_frame(e[0]), not self._moves(*e)))
        self._parents = {child: parent for parent, child in edges}
        self._mounted = {c for c, parent in self._parents.items() if not self._moves(parent, c)}

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on."""
        chain = [tf_frame(frame, {*self._parents, *self._parents.values()}, self._mounted)]
        while chain[-1] in self._parents and self._parents[chain[-1]] not in chain:
            chain.append(self._parents[chain[-1]])
        return chain

    def motion(self, child: str) -> Trajectory:
        """T_parent_child."""
        rows = np.array(self._rows[self._parents[child], child])
        return trajectory_from_rows(rows, f"the transform to {child!r}")

    def between(self, target: str, source: str) -> Trajectory | None:
        """T_target_source; one pose if it is fixed.

        None also if both frames move against their common ancestor, as they do against a world.
        """
        above_target, above_source = self.ancestry(target), self.ancestry(source)
        common = next((frame for frame in above_target if frame in above_source), None)
        if common is None:
            return None
        a, b = (self._composed(up[: up.index(common)]) for up in (above_target, above_source))
        if len(a) > 1 and len(b) > 1:
            return None
        return Trajectory(max(a, b, key=len).stamps, se3.inverse(a.poses) @ b.poses)

    def _add(self, message: Any, static: bool) -> None:
        edge = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")
        stamp, pose = stamp_seconds(message.header.stamp), message.transform
        row = pose_row(stamp, pose.translation, pose.rotation)
        if static:
            self._rows[edge] = [row]
        elif np.isfinite(row).all():  # as tf2 does
            self._rows[edge].append(row)

    def _moves(self, parent: str, child: str) -> bool:
        """ROS 1 drivers repeat their fixed transforms on /tf."""
        rows = self._rows[parent, child]
        return any(row[1:] != rows[0][1:] for row in rows)

    def _composed(self, children: list[str]) -> Trajectory:
        """The first frame in the parent of the last, at the stamps of the fastest joint."""
        links = [(self.motion(each), self._moves(self._parents[each], each)) for each in children]
        stamps = max((link.stamps for link, moves in links if moves), key=len, default=np.zeros(1))
        poses = np.eye(4)[None]
        for link, moves in links:
            poses = (np.array([link.near(t) for t in stamps]) if moves else link.poses[:1]) @ poses
        return Trajectory(stamps, poses)
