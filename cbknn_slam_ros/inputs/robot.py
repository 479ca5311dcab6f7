"""What TF says of the robot: where its camera is mounted, and where its own odometry puts it."""

from dataclasses import dataclass

import numpy as np
from rclpy.node import Node

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL, has_link_axes, is_robot_mount
from cbknn_slam_ros.control.settings import CAMERA_LINK, NodeSettings
from cbknn_slam_ros.inputs.transforms import Transforms
from cbknn_slam_ros.runtime.clock import SAME_CLOCK


@dataclass(frozen=True)
class Mount:
    T_base_camera: np.ndarray
    assumed: bool
    """TF did not hold it."""
    on_robot: bool
    """The base is a level robot's, not the camera's own link."""
    image_frame: str
    T_frame_camera: np.ndarray
    """The optical frame in the frame that the images name."""


class Robot:
    def __init__(self, node: Node, settings: NodeSettings, transforms: Transforms) -> None:
        self._logger, self._settings, self._transforms = node.get_logger(), settings, transforms
        self._on_robot = False
        self._has_odometry = settings.odometry == "external"

    @property
    def has_odometry(self) -> bool:
        """The robot publishes odom→base. On a robot that holds for good, since a base that pauses
        will resume. For any thread."""
        if self._settings.odometry == "auto" and not (self._has_odometry and self._on_robot):
            before, self._has_odometry = self._has_odometry, self._shows_odometry()
            if self._has_odometry and not before:
                self._logger.info("using the robot's odometry, which is in TF")
        return self._has_odometry

    @property
    def may_yet_have_odometry(self) -> bool:
        return self._settings.odometry == "auto" and not self.has_odometry

    def mount(self, image_frame: str, stamp: float) -> Mount:
        base = self._settings.base_frame
        T_base_frame = self._transforms.near(base, image_frame, stamp)
        if T_base_frame is not None:
            is_link = self._has_link_axes(image_frame, T_base_frame)
            if base == image_frame and not is_link:
                raise InputError(
                    f"base_frame is the optical frame {base}: set it to the camera's link or the "
                    "robot's base, whose x points forward"
                )
            T_frame_camera = T_LINK_OPTICAL if is_link else np.eye(4)
            T_base_camera = T_base_frame @ T_frame_camera
            self._on_robot |= is_robot_mount(T_base_camera)
            return Mount(T_base_camera, False, self._on_robot, image_frame, T_frame_camera)
        if base == CAMERA_LINK and not self._transforms.has_children(base):
            return Mount(T_LINK_OPTICAL, True, False, image_frame, np.eye(4))
        root = self._transforms.root_of(image_frame)
        alternative = CAMERA_LINK if root == image_frame else root
        raise InputError(
            f"no transform from {base} to the images' frame {image_frame!r}: publish the camera's "
            f"mount from {base} to {root!r} (robot_state_publisher or static_transform_publisher), "
            f"or set base_frame:={alternative}"
        )

    def camera_in(self, frame: str, mount: Mount, stamp: float) -> np.ndarray | None:
        """T_frame_camera, for another sensor's frame."""
        if (direct := self._transforms.near(frame, mount.image_frame, stamp)) is not None:
            return direct @ mount.T_frame_camera
        T_frame_base = self._transforms.near(frame, self._settings.base_frame, stamp)
        return None if T_frame_base is None else T_frame_base @ mount.T_base_camera

    def announce(self, mount: Mount, image_frame: str) -> None:
        if mount.assumed:
            self._logger.info(
                f"{CAMERA_LINK} is not in TF: taking it to be {image_frame!r} turned as in REP 103"
            )

    def latest_odometry(self) -> tuple[np.ndarray, float] | None:
        """T_odom_base and its stamp."""
        return self._transforms.latest(self._settings.odom_frame, self._settings.base_frame)

    def odometry(self, stamp: float) -> np.ndarray | None:
        """T_odom_base at the stamp. None on a robot without odometry."""
        odom, base = self._settings.odom_frame, self._settings.base_frame
        if not self.has_odometry:
            return None
        if (T_odom_base := self._transforms.at(odom, base, stamp)) is not None:
            return T_odom_base
        latest = self.latest_odometry()
        if latest is None:
            raise InputError(
                f"no transform from {odom} to {base}: start the robot's odometry, "
                "or set odometry:=visual"
            )
        behind = stamp - latest[1]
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

    def _shows_odometry(self) -> bool:
        """A static transform is no odometry."""
        attached = self._transforms.parent_of(self._settings.base_frame)
        latest = self.latest_odometry() if attached else None
        return latest is not None and latest[1] != 0

    def _has_link_axes(self, frame: str, T_base_frame: np.ndarray) -> bool:
        """Gazebo labels its images with a link. An optical z seldom points at the ceiling."""
        if self._settings.image_axes != "auto":
            return self._settings.image_axes == "link"
        return "optical" not in frame and has_link_axes(T_base_frame)
