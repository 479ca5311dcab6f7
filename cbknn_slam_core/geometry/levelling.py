"""Which way is up, and the first pose of a map whose z is up and whose x is forward (REP 103)."""

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.vertical import Samples, find_vertical

T_LINK_OPTICAL = se3.compose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))
"""The optical frame in a camera's own link, whose axes are x forward, y left and z up."""

_CAMERA_SIZE = 0.1
"""Metres from a camera's own link to its lens, at most; a ZED 2 has 6 cm."""
_LENS_TILT = np.radians(10)
"""The same for the angle; an Azure Kinect's depth camera has 6°."""


def is_robot_mount(T_base_camera: np.ndarray) -> bool:
    """Whether the base is something that the camera is mounted on, and not its own link."""
    T_base_link = T_base_camera @ se3.inverse(T_LINK_OPTICAL)
    return bool(se3.distance(T_base_link) > _CAMERA_SIZE or se3.angle(T_base_link) > _LENS_TILT)


def has_link_axes(T_base_frame: np.ndarray) -> bool:
    """Whether a camera's frame has z up and y level, as a link has and an optical frame has not."""
    return bool(T_base_frame[2, 2] > 0.5 and abs(T_base_frame[2, 1]) < 0.2)


def first_pose(
    depth: np.ndarray, camera: Camera, T_base_camera: np.ndarray = T_LINK_OPTICAL
) -> tuple[np.ndarray, bool]:
    """T_world_camera, and whether it is level with a floor or a table that the image shows."""
    up = find_up(depth, camera)
    return (T_base_camera, False) if up is None else (level_pose(up, T_base_camera), True)


def level_pose(up_camera: np.ndarray, T_base_camera: np.ndarray = T_LINK_OPTICAL) -> np.ndarray:
    """T_world_camera in the level world that has the base at its origin, heading along x."""
    up = T_base_camera[:3, :3] @ up_camera / np.linalg.norm(up_camera)
    # A base that points straight up or down has no heading; its left still lies level.
    left = np.cross(up, [1, 0, 0]) if abs(up[0]) < 0.99 else np.array([0, 1, 0]) - up[1] * up
    left /= np.linalg.norm(left)
    R_world_base = np.stack([np.cross(left, up), left, up])
    return se3.compose(R_world_base, np.zeros(3)) @ T_base_camera


def flattened(T_world_base: np.ndarray) -> np.ndarray:
    """The pose of a ground robot: the same x, y and heading, without height, roll or pitch."""
    yaw = np.arctan2(T_world_base[1, 0], T_world_base[0, 0])
    T = se3.exp(np.array([0, 0, 0, 0, 0, yaw]))
    T[:2, 3] = T_world_base[:2, 3]
    return T


def find_up(depth: np.ndarray, camera: Camera) -> np.ndarray | None:
    """The normal, in the camera frame, of what is very likely a floor or a table."""
    found = find_vertical([Samples.of(depth, camera)], np.eye(4)[None])
    return found.up if found and found.sure else None
