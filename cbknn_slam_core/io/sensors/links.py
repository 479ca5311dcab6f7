"""A recording's sensors as a TF tree, for writing or playing it."""

from typing import NamedTuple

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.sensors.streams import Sensors, fixed

ODOM_FRAME = "odom"
BASE_FRAME = "base_link"
LINK_FRAME = "camera_link"
OPTICAL_FRAME = "camera_rgb_optical_frame"
IMU_FRAME = "camera_imu_frame"


class Link(NamedTuple):
    parent: str
    child: str
    motion: Trajectory
    """T_parent_child; one pose if it is fixed."""


def links_of(sensors: Sensors) -> list[Link]:
    def to_link(optical: Trajectory) -> Trajectory:
        return Trajectory(optical.stamps, optical.poses @ se3.inverse(T_LINK_OPTICAL))

    links = [Link(LINK_FRAME, OPTICAL_FRAME, fixed(T_LINK_OPTICAL))]
    if sensors.mount:
        links.append(Link(BASE_FRAME, LINK_FRAME, to_link(sensors.mount)))
    if sensors.odometry and sensors.mount:
        links.append(Link(ODOM_FRAME, BASE_FRAME, sensors.odometry))
    elif sensors.odometry:
        links.append(Link(ODOM_FRAME, LINK_FRAME, to_link(sensors.odometry)))
    if sensors.imu is not None:
        T_camera_imu = Trajectory(sensors.imu_mount.stamps, se3.inverse(sensors.imu_mount.poses))
        links.append(Link(OPTICAL_FRAME, IMU_FRAME, T_camera_imu))
    return links


def node_arguments(sensors: Sensors) -> list[str]:
    """What the node must be told, to use that tree."""
    base = [f"base_frame:={BASE_FRAME}"] if sensors.mount else []
    return base + (["odometry:=external"] if sensors.odometry else [])
