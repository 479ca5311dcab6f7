"""A robot in the synthetic building. It obeys `cmd_vel`, and its time is on /clock."""

import time
from collections.abc import Callable

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, LaserScan
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_core.io.sensors.links import BASE_FRAME, ODOM_FRAME, OPTICAL_FRAME
from cbknn_slam_core.io.synthetic.drive import DRIVE_RATE
from cbknn_slam_core.io.synthetic.rooms import building
from cbknn_slam_core.io.synthetic.sequence import CAMERA, FIRST_STAMP, as_stereo_camera
from cbknn_slam_ros import messages
from cbknn_slam_ros.demo.base import STEPS, Base, BoxWorld, Motion
from cbknn_slam_ros.demo.camera import TOPICS
from cbknn_slam_ros.player import CameraPublisher
from cbknn_slam_ros.runtime.process import ros_process

_COMMAND_LIFE = 0.5
"""Seconds after which a base stops, if it has heard nothing more."""
_EXPOSURE = STEPS // 2 - 1
"""The step at which the image is taken: a real one, too, arrives after the IMU has covered it."""
_PATIENCE = 2.0
"""Seconds for which time stands still, at most, while the node has not begun on the last image."""


class DemoRobot:
    """Time runs no faster than the clock, nor than the SLAM node takes the images."""

    def __init__(
        self,
        node: Node,
        base: Base,
        camera: Camera = CAMERA,
        epoch: float = FIRST_STAMP,
        *,
        wheels: bool = True,
        stamped: bool = False,
    ) -> None:
        """It has odometry if it has `wheels`, and takes TwistStamped if it is `stamped`."""
        self.base, self._lens, self._epoch, self._wheels = base, camera, epoch, wheels
        self.stamp = self._scanned = 0.0
        """Of the last image."""
        self.commanded = -np.inf
        """The base's time at the last command."""
        self._command, self._due = (0.0, 0.0), 0.0
        self._rng, self._T_odom_base = np.random.default_rng(0), np.eye(4)
        self._camera = CameraPublisher(node, camera, TOPICS, OPTICAL_FRAME)
        self._clock = node.create_publisher(Clock, "/clock", 1)
        if wheels:
            self._tf = node.create_publisher(TFMessage, "/tf", 100)
            self._odom = node.create_publisher(Odometry, "odom", 10)
        self._imu = node.create_publisher(Imu, "imu", 100)
        mount = messages.transform_message(
            base.robot.T_base_camera, messages.time_message(0), BASE_FRAME, OPTICAL_FRAME
        )
        static = node.create_publisher(TFMessage, "/tf_static", messages.LATCHED)
        static.publish(TFMessage(transforms=[mount]))
        if stamped:
            node.create_subscription(TwistStamped, "cmd_vel", self._on_stamped_command, 1)
        else:
            node.create_subscription(Twist, "cmd_vel", self._on_command, 1)
        node.create_subscription(LaserScan, "slam/scan", self._on_scan, 1)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def step(self, patience: float = _PATIENCE) -> None:
        """One frame, once the node listens."""
        if not self.wait(self._camera.heard, 0.1):
            return
        fresh = self.base.time - self.commanded < _COMMAND_LIFE
        motion = self.base.advance(self._command if fresh else (0.0, 0.0))
        view = self.base.world.view(self._lens, motion.T_world_camera[_EXPOSURE])
        image = as_stereo_camera(view, self._rng)
        self.wait(lambda: self._scanned >= self.stamp - 1e-3, patience)
        self.wait(lambda: False, self._due - time.monotonic())
        self._due = time.monotonic() + 1 / DRIVE_RATE
        self._publish_motion(motion)
        self.stamp = self._epoch + motion.times[_EXPOSURE]
        self._camera.publish(Frame(self.stamp, image.rgb, image.depth), self.stamp, self.stamp)

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        """Take messages while time stands still."""
        deadline = time.monotonic() + seconds
        self._executor.spin_once(0)
        while not condition() and (left := deadline - time.monotonic()) > 0:
            self._executor.spin_once(min(left, 0.1))
        return bool(condition())

    def _on_command(self, message: Twist) -> None:
        self._command, self.commanded = (message.linear.x, message.angular.z), self.base.time

    def _on_stamped_command(self, message: TwistStamped) -> None:
        """An old one is dropped, as by ros2_control's bases."""
        if self._epoch + self.base.time - stamp_seconds(message.header.stamp) < _COMMAND_LIFE:
            self._on_command(message.twist)

    def _on_scan(self, message: LaserScan) -> None:
        self._scanned = stamp_seconds(message.header.stamp)

    def _publish_motion(self, motion: Motion) -> None:
        stamps = [messages.time_message(self._epoch + seconds) for seconds in motion.times]
        if self._wheels:
            self._publish_odometry(motion, stamps)
        for seconds, *values in motion.imu:
            self._imu.publish(messages.imu_message([self._epoch + seconds, *values], OPTICAL_FRAME))
        self._clock.publish(Clock(clock=stamps[-1]))

    def _publish_odometry(self, motion: Motion, stamps: list[Time]) -> None:
        transforms = [
            messages.transform_message(motion.T_odom_base[n], stamps[n], ODOM_FRAME, BASE_FRAME)
            for n in (_EXPOSURE, -1)
        ]
        self._tf.publish(TFMessage(transforms=transforms))
        before, self._T_odom_base = self._T_odom_base, motion.T_odom_base[-1]
        twist = se3.log(se3.inverse(before) @ self._T_odom_base) * DRIVE_RATE
        header = Header(stamp=stamps[-1], frame_id=ODOM_FRAME)
        odometry = Odometry(header=header, child_frame_id=BASE_FRAME)
        odometry.pose.pose = messages.pose_message(self._T_odom_base)
        odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = twist[[0, 5]].tolist()
        self._odom.publish(odometry)


def main() -> None:
    with ros_process() as stopping:
        node = Node("demo_robot")
        wheels = node.declare_parameter("wheels", True).value
        robot = DemoRobot(node, Base(BoxWorld(building())), wheels=wheels)
        while not stopping.is_set():
            robot.step()
        node.destroy_node()


if __name__ == "__main__":
    main()
