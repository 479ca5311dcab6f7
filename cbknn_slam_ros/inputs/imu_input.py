"""The optional IMU, turned into the camera's frame."""

from collections import deque

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu

from cbknn_slam_core.estimation.inertial import ImuIntegrator, up_direction
from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_ros.inputs.subscription import checked_topic
from cbknn_slam_ros.inputs.transforms import Transforms
from cbknn_slam_ros.messages import frame_of
from cbknn_slam_ros.runtime.clock import SAME_CLOCK
from cbknn_slam_ros.runtime.problems import Problems


class ImuInput:
    def __init__(self, node: Node, base: str, transforms: Transforms, problems: Problems) -> None:
        self._node, self._base = node, base
        self._transforms, self._problems = transforms, problems
        self._integrator = ImuIntegrator()
        self._rows: deque[tuple[float, ...]] = deque(maxlen=2000)
        self._latest: Imu | None = None
        # Best effort hears either kind of publisher, and loses few such small messages.
        qos = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        topic = checked_topic(node, "imu_topic")
        self._topic = node.create_subscription(Imu, topic, self._add, qos).topic_name

    def expected(self) -> bool:
        return bool(self._node.count_publishers(self._topic))

    def up(self, stamp: float, T_base_camera: np.ndarray) -> np.ndarray | None:
        """Against gravity, in the camera frame."""
        R_imu_camera = self._mounting(stamp, T_base_camera)
        up = up_direction(self._samples(), stamp)
        return None if R_imu_camera is None or up is None else R_imu_camera.T @ up

    def attitude(self, stamp: float, T_base_camera: np.ndarray) -> np.ndarray | None:
        """R_gyro_camera."""
        R_imu_camera = self._mounting(stamp, T_base_camera)
        if R_imu_camera is None:
            return None
        return self._integrator.advance(self._samples(), stamp).turned(R_imu_camera).attitude

    def _samples(self) -> np.ndarray:
        return np.array(sorted(self._rows.copy())).reshape(-1, 7)

    def _add(self, message: Imu) -> None:
        w, a = message.angular_velocity, message.linear_acceleration
        no_gyro = message.angular_velocity_covariance[0] == -1
        rate = (np.nan, np.nan, np.nan) if no_gyro else (w.x, w.y, w.z)
        self._rows.append((stamp_seconds(message.header.stamp), *rate, a.x, a.y, a.z))
        self._latest = message

    def _mounting(self, stamp: float, T_base_camera: np.ndarray) -> np.ndarray | None:
        """R_imu_camera, if the IMU is usable at this stamp."""
        if self._latest is None:
            return None
        frame, gap = frame_of(self._latest), abs(stamp - stamp_seconds(self._latest.header.stamp))
        imu_from_base = self._transforms.latest(frame, self._base) if frame else None
        if imu_from_base is None:
            self._problems.report(
                f"not using the IMU: publish a transform from {self._base} to its frame {frame!r}"
            )
        elif gap > SAME_CLOCK:
            self._problems.report(
                f"not using the IMU: it has stopped, or its clock is {gap:.1f} s from the images'"
            )
        else:
            return (imu_from_base[0] @ T_base_camera)[:3, :3]
        return None
