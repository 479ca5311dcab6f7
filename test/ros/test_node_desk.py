"""A real recording, from its bag to the node's poses."""

import numpy as np
from ros_driver import OPTICAL, TOPICS, wait_for_answer
from ros_rig import measured, pose_of, stamp_of

from cbknn_slam_core.cli.main import main
from cbknn_slam_core.evaluation.pose_error import compare
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_ros.player import CameraPublisher


def test_the_bag_of_fr1_desk_is_mapped(new_rig, data_dir, tmp_path):
    """At the node's own pace and under lockstep, so that the computer's speed does not matter."""
    rig = new_rig()
    desk, bag = data_dir / "rgbd_dataset_freiburg1_desk", tmp_path / "desk"
    assert main(["convert", str(desk), str(bag)]) == 0
    sequence = open_input(bag)
    rig.mount("camera_link", OPTICAL, T_LINK_OPTICAL)  # as the bag has it
    rig.start(schedule="lockstep")
    camera = CameraPublisher(rig.node, sequence.camera, TOPICS, OPTICAL)
    rig.until(lambda: camera.heard() and rig.status())
    for frame in map(sequence.read, range(len(sequence))):
        camera.publish(frame, frame.stamp, frame.stamp + frame.depth_lag)
        wait_for_answer(rig, frame.stamp)
    stamps = np.array([stamp_of(message) for message in rig.poses])
    poses = np.array([pose_of(message) for message in rig.poses]) @ T_LINK_OPTICAL
    assert measured("share of frames with a pose", len(poses) / len(sequence)) > 0.95
    ate = compare(Trajectory(stamps, poses), sequence.ground_truth).ate
    assert measured("ATE of slam/pose on fr1/desk in cm", 100 * ate) <= 1.1
