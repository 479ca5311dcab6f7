"""SLAM and Nav2, for a robot whose camera driver and base are running already."""

from cbknn_slam_ros import launching, nav2_launching


def actions(values):
    node = launching.slam(values, "nav2", *launching.camera_config(values))
    if absence := nav2_launching.absence():
        raise RuntimeError(absence)
    return [*node, *nav2_launching.servers(values)]


def generate_launch_description():
    return launching.description({**launching.CAMERA, **nav2_launching.ARGUMENTS}, actions)
