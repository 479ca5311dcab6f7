"""What TF says of the robot: where its camera is mounted, and where its own odometry puts it."""

from dataclasses import dataclass

import numpy as np
from rclpy.node import Node

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_ros.control.settings import CAMERA_LINK, NodeSettings
from cbknn_slam_ros.inputs.transforms import Transforms
from cbknn_slam_ros.runtime.clock import SAME_CLOCK

_ODOMETRY_PATIENCE = 0.15
"""Seconds to wait for odometry to reach an image's stamp: a period and a half at 10 Hz."""


@dataclass(frozen=True)
class Mount:
    T_base_camera: np.ndarray
    assumed: bool
    """TF did not hold it."""
    on_robot: bool
    """The base is a level robot's, not the camera's own link."""


class Robot:
    def __init__(self, node: Node, settings: NodeSettings, transforms: Transforms) -> None:
        self._logger, self._settings, self._transforms = node.get_logger(), settings, transforms

    def mount(self, image_frame: str, stamp: float) -> Mount:
        base = self._settings.base_frame
        on_robot = "camera" not in base and base != image_frame
        T_base_frame = self._base_from(image_frame, stamp)
        if T_base_frame is not None:
            is_link = self._has_link_axes(image_frame, T_base_frame)
            if base == image_frame and not is_link:
                raise InputError(
                    f"base_frame is the optical frame {base}: set it to the camera's link or the "
                    "robot's base, whose x points forward"
                )
            return Mount(
                T_base_frame @ T_LINK_OPTICAL if is_link else T_base_frame, False, on_robot
            )
        if base == CAMERA_LINK and not self._transforms.has_children(base):
            return Mount(T_LINK_OPTICAL, True, on_robot)
        root = self._transforms.root_of(image_frame)
        alternative = CAMERA_LINK if root == image_frame else root
        raise InputError(
            f"no transform from {base} to the images' frame {image_frame!r}: publish the camera's "
            f"mount from {base} to {root!r} (robot_state_publisher or static_transform_publisher), "
            f"or set base_frame:={alternative}"
        )

    def announce(self, mount: Mount, image_frame: str) -> None:
        if mount.assumed:
            self._logger.info(
                f"{CAMERA_LINK} is not in TF: taking it to be {image_frame!r} turned as in REP 103"
            )

    def odometry(self, stamp: float) -> np.ndarray:
        """T_odom_base at the stamp."""
        odom, base = self._settings.odom_frame, self._settings.base_frame
        latest = self._transforms.latest(odom, base)
        if latest is None:
            raise InputError(
                f"no transform from {odom} to {base}: start the robot's odometry, "
                "or set odometry:=visual"
            )
        behind = stamp - latest[1]
        patience = _ODOMETRY_PATIENCE if 0 < behind < SAME_CLOCK else 0
        T_odom_base = self._transforms.at(odom, base, stamp, patience)
        if T_odom_base is not None:
            return T_odom_base
        if abs(behind) > SAME_CLOCK:
            raise InputError(
                f"clocks disagree, or odometry has stopped: {odom}→{base} is stamped "
                f"{abs(behind):.1f} s from the images; synchronise the computers (chrony), "
                "and set use_sim_time alike on every node"
            )
        raise InputError(
            f"{odom}→{base} does not cover the image's stamp, {abs(behind) * 1000:.0f} ms from its "
            "latest: publish odometry at 10 Hz or more, without delay"
        )

    def _base_from(self, frame: str, stamp: float) -> np.ndarray | None:
        latest = self._transforms.latest(self._settings.base_frame, frame) if frame else None
        if latest is None or latest[1] == 0:
            return latest[0] if latest else None
        moving = self._transforms.at(self._settings.base_frame, frame, stamp)
        return latest[0] if moving is None else moving

    def _has_link_axes(self, frame: str, T_base_frame: np.ndarray) -> bool:
        """Gazebo labels its images with a link. An optical z seldom points at the ceiling."""
        if self._settings.image_axes != "auto":
            return self._settings.image_axes == "link"
        return "optical" not in frame and bool(T_base_frame[2, 2] > 0.5)
