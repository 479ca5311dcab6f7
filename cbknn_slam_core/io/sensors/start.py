"""Where a new map starts, by what the sensors say of level."""

import numpy as np

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL, first_pose, level_pose

_MAX_BASE_TILT = np.radians(40)
"""A sensor that shows a robot's base steeper than this has a wrong axis."""


def starting_pose(
    frame: Frame,
    camera: Camera,
    imu_up: np.ndarray | None = None,
    planar: bool = False,
    T_base_camera: np.ndarray | None = None,
) -> tuple[np.ndarray, bool, bool]:
    """The arguments of `Slam.start_at`, from the best source of level, with the base at the origin.

    `T_base_camera` places a base that is not a robot's, and so is not in the frame.
    """
    if frame.T_base_camera is not None:
        mount = frame.T_base_camera
        # A robot that may be accelerating knows its level better than its accelerometer does.
        measured = None if planar else imu_up
        up = measured if frame.T_odom_camera is None else frame.T_odom_camera[2, :3]
        if up is None or up @ mount[2, :3] < np.cos(_MAX_BASE_TILT) * np.linalg.norm(up):
            return mount, True, False
        return level_pose(up, mount), True, False
    link = T_LINK_OPTICAL if T_base_camera is None else T_base_camera
    if imu_up is not None:
        return level_pose(imu_up, link), True, False
    pose, levelled = first_pose(frame.depth, camera, link)
    if not levelled and T_base_camera is not None and frame.T_odom_camera is not None:
        return level_pose(frame.T_odom_camera[2, :3], link), True, False  # REP 105: odom is level
    return pose, levelled or planar, not planar
