"""The optional IMU, turned into the camera's frame."""

import numpy as np
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import Imu

from cbknn_slam_core.estimation.inertial import ImuIntegrator, ImuReading, up_direction
from cbknn_slam_core.io.sensors.streams import imu_row, in_time_order
from cbknn_slam_ros.inputs.batches import Batches
from cbknn_slam_ros.inputs.robot import Mount, Robot
from cbknn_slam_ros.inputs.subscription import checked_topic
from cbknn_slam_ros.messages import frame_of
from cbknn_slam_ros.runtime.clock import JUMP, SAME_CLOCK
from cbknn_slam_ros.runtime.problems import Problems

_KEPT_SECONDS = 3.0


class ImuInput:
    """For the tracking thread."""

    def __init__(self, node: Node, robot: Robot, problems: Problems) -> None:
        self._node, self._robot, self._problems = node, robot, problems
        self._integrator, self._samples = ImuIntegrator(), np.empty((0, 7))
        self._frame = ""
        # Best effort hears either kind of publisher, and loses few such small messages.
        topic = checked_topic(node, "imu_topic")
        self._messages = Batches(node, Imu, topic, ReliabilityPolicy.BEST_EFFORT)

    def expected(self) -> bool:
        return bool(self._node.count_publishers(self._messages.topic))

    def read(self, stamp: float, mount: Mount) -> ImuReading:
        """Once for each frame."""
        self._take_messages()
        reading = self._integrator.advance(self._samples, stamp)
        R_imu_camera = self._mounting(stamp, mount)
        return ImuReading() if R_imu_camera is None else reading.turned(R_imu_camera)

    def up(self, stamp: float, mount: Mount) -> np.ndarray | None:
        """Against gravity, in the camera frame."""
        R_imu_camera, up = self._mounting(stamp, mount), up_direction(self._samples, stamp)
        return None if R_imu_camera is None or up is None else up @ R_imu_camera

    def _take_messages(self) -> None:
        if messages := self._messages.take():
            self._frame = frame_of(messages[-1])
            samples = np.vstack([self._samples, list(map(imu_row, messages))])
            ahead = samples[:, 0] - samples[-1, 0]  # positive for those before a jump back in time
            self._samples = in_time_order(samples[(ahead > -_KEPT_SECONDS) & (ahead < JUMP)])

    def _mounting(self, stamp: float, mount: Mount) -> np.ndarray | None:
        """R_imu_camera, if the IMU is usable at this stamp."""
        if len(self._samples) == 0:
            return None
        T_imu_camera = self._robot.camera_in(self._frame, mount, stamp)
        gap = abs(stamp - self._samples[-1, 0])
        if T_imu_camera is None:
            self._problems.report(
                f"not using the IMU: publish a transform from {mount.image_frame!r} or the base "
                f"to its frame {self._frame!r}"
            )
        elif gap > SAME_CLOCK:
            self._problems.report(
                f"not using the IMU: it has stopped, or its clock is {gap:.1f} s from the images'"
            )
        else:
            return T_imu_camera[:3, :3]
        return None
