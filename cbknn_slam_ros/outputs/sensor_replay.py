"""Publishes a recording's odometry, mount and IMU as its robot did."""

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Imu
from tf2_msgs.msg import TFMessage

from cbknn_slam_core.io.sensors.links import IMU_FRAME, Link, links_of
from cbknn_slam_core.io.sensors.streams import MAX_ODOMETRY_GAP, Sensors
from cbknn_slam_ros.messages import imu_message, time_message, transform_message


class SensorReplay:
    def __init__(self, node: Node, sensors: Sensors, imu_topic: str) -> None:
        links = links_of(sensors)
        self._moving = [link for link in links if len(link.motion) > 1]
        self._samples = np.empty((0, 7)) if sensors.imu is None else sensors.imu
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        if len(self._samples):  # the node waits a moment for an IMU that has a publisher
            self._imu = node.create_publisher(Imu, imu_topic, 200)
        self._stamp: float | None = None
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        fixed = [_transform(link, 0, 0) for link in links if len(link.motion) == 1]
        node.create_publisher(TFMessage, "/tf_static", latched).publish(TFMessage(transforms=fixed))

    def publish_through(self, stamp: float, shift: float) -> None:
        """All that is new and covers the stamp. `shift` is added to the stamps that go out."""
        span = stamp - MAX_ODOMETRY_GAP if self._stamp is None else self._stamp, stamp
        first, self._stamp = self._stamp is None, stamp

        def due(stamps: np.ndarray) -> range:
            start, end = np.searchsorted(stamps, span)
            return range(start + (not first), min(end + 1, len(stamps)))

        for link in self._moving:
            if transforms := [_transform(link, n, shift) for n in due(link.motion.stamps)]:
                self._tf.publish(TFMessage(transforms=transforms))
        for index in due(self._samples[:, 0]):
            stamp, *values = self._samples[index]
            self._imu.publish(imu_message([max(stamp + shift, 0), *values], IMU_FRAME))


def _transform(link: Link, index: int, shift: float) -> object:
    stamp = time_message(max(link.motion.stamps[index] + shift, 0))
    return transform_message(link.motion.poses[index], stamp, link.parent, link.child)
