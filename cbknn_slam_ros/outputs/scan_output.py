"""Publishes `slam/scan`, and the frame that it is in."""

import array

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.node import Node
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from cbknn_slam_core import Slam
from cbknn_slam_core.navigation.scan import ANGLE_STEP, Scanner
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.robot import Mount
from cbknn_slam_ros.messages import LATCHED, transform_message
from cbknn_slam_ros.runtime.problems import Problems

_NO_MOUNT = (
    "no slam/scan, because the camera's height over the floor is unknown: set base_frame to the "
    "robot's base, and publish the camera's mount on it"
)


class ScanOutput:
    """For the tracking thread. A scan goes out before its frame is tracked, or lost."""

    def __init__(self, node: Node, settings: NodeSettings, slam: Slam, problems: Problems) -> None:
        self._slam, self._problems = slam, problems
        self._base, self._frame = settings.base_frame, f"{settings.base_frame}_scan"
        self._publisher = node.create_publisher(LaserScan, "slam/scan", 5)
        self._static = node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._scanner: Scanner | None = None

    def publish(self, depth: np.ndarray, stamp: Time, mount: Mount) -> None:
        if not self._publisher.get_subscription_count():
            return
        if not mount.on_robot:
            self._problems.report(_NO_MOUNT)
            return
        if self._scanner is None:
            self._scanner = Scanner(mount.T_base_camera)
            placement = transform_message(self._scanner.T_base_scan, stamp, self._base, self._frame)
            self._static.publish(TFMessage(transforms=[placement]))
        config = self._slam.config
        ranges = self._scanner.ranges(depth, self._slam.camera, mount.T_base_camera, config)
        self._publisher.publish(
            LaserScan(
                header=Header(stamp=stamp, frame_id=self._frame),
                angle_min=-np.pi,
                angle_max=np.pi - ANGLE_STEP,
                angle_increment=ANGLE_STEP,
                range_max=config.grid.max_range,
                ranges=array.array("f", ranges.tobytes()),
            )
        )
