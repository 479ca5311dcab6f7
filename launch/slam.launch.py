"""SLAM with any RGB-D camera whose driver is running already."""

from cbknn_slam_ros import launching


def actions(values):
    return launching.slam(values, "robot", *launching.camera_config(values))


def generate_launch_description():
    return launching.description(launching.CAMERA, actions)
