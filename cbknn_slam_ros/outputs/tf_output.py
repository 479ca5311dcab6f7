"""Publishes map→odom and odom→base, unless that would give a frame a second parent."""

import threading

import numpy as np
from builtin_interfaces.msg import Time

from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.robot import Robot
from cbknn_slam_ros.inputs.transforms import Transforms
from cbknn_slam_ros.messages import time_message, transform_message
from cbknn_slam_ros.runtime.clock import JUMP, ImageClock
from cbknn_slam_ros.runtime.receiver import Receiver

_PERIOD = 0.04


class TfOutput:
    def __init__(
        self,
        receiver: Receiver,
        settings: NodeSettings,
        transforms: Transforms,
        robot: Robot,
        clock: ImageClock,
    ) -> None:
        self._settings, self._transforms = settings, transforms
        self._robot, self._clock = robot, clock
        self._T_map_odom: np.ndarray | None = None
        self._image_stamp = float("inf")
        self._sent = 0.0
        self._lock = threading.Lock()
        receiver.every(_PERIOD, self._repeat)

    def send_odometry(self, T_odom_base: np.ndarray, stamp: Time) -> None:
        self._send(T_odom_base, stamp, self._settings.odom_frame, self._settings.base_frame)

    def correct(self, T_map_odom: np.ndarray, stamp: Time) -> None:
        self._T_map_odom = T_map_odom
        first_of_its_time = stamp_seconds(stamp) < self._image_stamp
        self._image_stamp = stamp_seconds(stamp)
        if first_of_its_time:  # post-dated ones alone would not reach back to this image
            self._send(T_map_odom, stamp, self._settings.map_frame, self._settings.odom_frame)
            self._repeat()

    def withdraw(self) -> None:
        """The map has been replaced, and map→odom belonged to the old one."""
        with self._lock:
            self._T_map_odom, self._image_stamp = None, float("inf")

    def conflict(self) -> str | None:
        if not self._settings.publish_tf:
            return None
        base, odom = self._settings.base_frame, self._settings.odom_frame
        if parent := self._transforms.parent_of(odom):
            return (
                f"publishing no TF, because {odom} already has the parent {parent}: stop the other "
                "localiser (AMCL, ZED's tracking), or give each robot its own frames"
            )
        if (parent := self._transforms.parent_of(base)) and not self._robot.has_odometry:
            return (
                f"publishing no TF, because {base} already has the parent {parent}: if the robot "
                "has odometry, start it, name its frame in odom_frame, and set odometry:=external "
                "or auto; if it has none, set base_frame to the robot's root frame"
            )
        return None

    def _repeat(self) -> None:
        with self._lock:
            stamp = self._clock.now() + self._settings.transform_tolerance
            if self._T_map_odom is None or self._sent - JUMP < stamp <= self._sent:
                return
            self._sent = stamp
            frames = self._settings.map_frame, self._settings.odom_frame
            self._send(self._T_map_odom, time_message(stamp), *frames)

    def _send(self, T: np.ndarray, stamp: Time, parent: str, child: str) -> None:
        if self._settings.publish_tf and not self.conflict():
            self._transforms.send(transform_message(T, stamp, parent, child))
