"""Poses in a bag: where the depth camera sits beside the colour camera, and the ground truth."""

from itertools import islice
from typing import Any

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.storage import GROUND_TRUTH_TOPIC, TF, Bag
from cbknn_slam_core.io.bag.topics import Stream
from cbknn_slam_core.io.files.trajectory_file import trajectory_from_rows
from cbknn_slam_core.io.images.image_messages import stamp_seconds

# ROS 1 drivers repeat their fixed transforms on /tf, among the moving ones.
_TF_MESSAGES_TO_SEARCH = 1000


def read_ground_truth(bag: Bag) -> Trajectory:
    rows = [
        _row(stamp_seconds(message.header.stamp), message.pose.position, message.pose.orientation)
        for message in bag.messages(GROUND_TRUTH_TOPIC)
    ]
    return trajectory_from_rows(np.array(rows), GROUND_TRUTH_TOPIC)


def depth_offset(bag: Bag, color: Stream, depth: Stream) -> np.ndarray | None:
    """T_color_depth, if the bag has it."""
    # The RealSense SDK stores each stream's T_stream_reference on a topic of its own.
    sdk = [stream.topic.replace("/image/data", "/tf/0") for stream in (color, depth)]
    if all(bag.topics.get(topic) == "geometry_msgs/msg/Transform" for topic in sdk):
        T = [_matrix(message, topic) for topic in sdk for message in islice(bag.messages(topic), 1)]
        return T[0] @ se3.inverse(T[1]) if len(T) == 2 else None
    parents = {
        each.child_frame_id.lstrip("/"): each
        for topic in bag.topics_of(TF)
        for message in islice(bag.messages(topic), _TF_MESSAGES_TO_SEARCH)
        for each in message.transforms
    }
    above_color, above_depth = (_ancestors(stream.frame, parents) for stream in (color, depth))
    common = next((frame for frame in above_color if frame in above_depth), None)
    if common is None or color.frame == depth.frame:
        return None
    return se3.inverse(above_color[common]) @ above_depth[common]


def _ancestors(frame: str, parents: dict[str, Any]) -> dict[str, np.ndarray]:
    """T_ancestor_frame by the ancestor's name, nearest first."""
    chain = {frame: np.eye(4)}
    while frame in parents and (parent := parents[frame].header.frame_id.lstrip("/")) not in chain:
        chain[parent] = (
            _matrix(parents[frame].transform, f"the transform to {frame!r}") @ chain[frame]
        )
        frame = parent
    return chain


def _matrix(transform: Any, source: str) -> np.ndarray:
    row = _row(0.0, transform.translation, transform.rotation)
    return trajectory_from_rows(np.array([row]), source).poses[0]


def _row(stamp: float, p: Any, q: Any) -> list[float]:
    return [stamp, p.x, p.y, p.z, q.x, q.y, q.z, q.w]
