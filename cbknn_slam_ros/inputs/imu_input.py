"""The optional IMU, turned into the camera's frame."""

import struct

import numpy as np
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import Imu

from cbknn_slam_core.estimation.inertial import ImuIntegrator, ImuReading, up_direction
from cbknn_slam_core.io.sensors.streams import imu_sample, in_time_order
from cbknn_slam_ros.inputs.batches import Batches
from cbknn_slam_ros.inputs.robot import Mount, Robot
from cbknn_slam_ros.inputs.subscription import checked_topic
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
        topic = checked_topic("imu_topic", node.get_parameter("imu_topic").value)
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
        if messages := self._messages.take(raw=True):
            frames, rows = zip(*map(read_serialised, messages), strict=True)
            self._frame = frames[-1].decode(errors="replace").lstrip("/")
            samples = np.concatenate([self._samples, rows])
            ahead = samples[:, 0] - samples[-1, 0]  # positive for those before a jump back in time
            samples = samples.compress((ahead > -_KEPT_SECONDS) & (ahead < JUMP), axis=0)
            ordered = (samples[1:, 0] > samples[:-1, 0]).all()
            self._samples = samples if ordered else in_time_order(samples)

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


def read_serialised(message: bytes) -> tuple[bytes, tuple[float, ...]]:
    """The frame and the sample of an Imu in CDR. Building the message costs several times more."""
    order = "<" if message[1] & 1 else ">"
    seconds, nanoseconds, length = struct.unpack_from(order + "iII", message, 4)
    numbers = 4 + (12 + length + 7) // 8 * 8
    # After the orientation and its covariance: two vectors, each with its first variance.
    values = struct.unpack_from(order + "104x4d64x4d", message, numbers)
    stamp = (seconds * 10**9 + nanoseconds) / 10**9
    return message[16 : 15 + length], imu_sample(stamp, values[:4], values[4:])
