"""Poses in a bag: where the depth camera sits beside the colour camera, and the ground truth."""

from itertools import islice
from typing import Any

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag import realsense_sdk
from cbknn_slam_core.io.bag.storage import GROUND_TRUTH_TOPIC, Bag
from cbknn_slam_core.io.bag.tf_tree import TfTree, pose_row
from cbknn_slam_core.io.bag.topics import Stream
from cbknn_slam_core.io.files.trajectory_file import trajectory_from_rows
from cbknn_slam_core.io.images.image_messages import stamp_seconds


def read_ground_truth(bag: Bag) -> Trajectory:
    rows = [
        pose_row(
            stamp_seconds(message.header.stamp), message.pose.position, message.pose.orientation
        )
        for message in bag.messages(GROUND_TRUTH_TOPIC)
    ]
    return trajectory_from_rows(np.array(rows), GROUND_TRUTH_TOPIC)


def depth_offset(bag: Bag, tree: TfTree, color: Stream, depth: Stream) -> np.ndarray | None:
    """T_color_depth, if the bag has it."""
    T_color, T_depth = (realsense_sdk.stream_from_reference(bag, each) for each in (color, depth))
    if T_color is not None and T_depth is not None:
        return T_color @ se3.inverse(T_depth)
    # The RealSense SDK stores each stream's T_stream_reference on a topic of its own.
    sdk = [stream.topic.replace("/image/data", "/tf/0") for stream in (color, depth)]
    if all(bag.topics.get(topic) == "geometry_msgs/msg/Transform" for topic in sdk):
        T = [_matrix(message, topic) for topic in sdk for message in islice(bag.messages(topic), 1)]
        return T[0] @ se3.inverse(T[1]) if len(T) == 2 else None
    offset = None if color.frame == depth.frame else tree.between(color.frame, depth.frame)
    return offset.poses[0] if offset else None


def _matrix(transform: Any, source: str) -> np.ndarray:
    row = pose_row(0.0, transform.translation, transform.rotation)
    return trajectory_from_rows(np.array([row]), source).poses[0]
