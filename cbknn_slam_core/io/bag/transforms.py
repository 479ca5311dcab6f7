"""Poses in a bag: where the depth camera sits beside the colour camera, and the ground truth."""

import numpy as np

from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.realsense import sdk_topics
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
    if (recorded := sdk_topics.between(bag, color.topic, depth.topic)) is not None:
        return recorded
    offset = None if color.frame == depth.frame else tree.between(color.frame, depth.frame)
    return offset.poses[0] if offset else None
