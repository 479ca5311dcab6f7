"""SLAM with any RGB-D camera whose driver is running already."""

from cbknn_slam_ros import launching

CAMERAS = ("realsense", "orbbec", "zed", "azure_kinect", "oak", "gazebo")
ARGUMENTS = {"camera": ("", f"Take the topics of a known driver: {', '.join(CAMERAS)}.")}


def actions(values):
    camera = values["camera"]
    if camera and camera not in CAMERAS:
        raise RuntimeError(f"unknown camera {camera!r}: choose from {', '.join(CAMERAS)}")
    return launching.slam(values, "robot", *([camera] if camera else []))


def generate_launch_description():
    return launching.description(ARGUMENTS, actions)
