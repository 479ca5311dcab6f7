"""Plays what `ros2 bag play` cannot, such as a ROS 1 bag, on the topics of TUM's own bags."""

import sys
import threading
import time
from contextlib import closing

import numpy as np
from cv_bridge import CvBridge
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from cbknn_slam_core.cli.arguments import bounded
from cbknn_slam_core.cli.parser import Parser
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.bag.writer import COLOR_TOPIC, DEPTH_TOPIC, IMU_TOPIC, INFO_TOPIC
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.read_ahead import read_ahead
from cbknn_slam_core.io.sensors.links import OPTICAL_FRAME
from cbknn_slam_core.io.sequence import Sequence
from cbknn_slam_ros.messages import time_message
from cbknn_slam_ros.outputs.sensor_replay import SensorReplay
from cbknn_slam_ros.runtime.process import ros_process

_SETTLING = 1.0
"""Seconds from a subscriber's discovery to its being ready for the first image."""


class CameraPublisher:
    def __init__(self, node: Node, camera: Camera, topics: tuple[str, ...], frame: str) -> None:
        """`topics` are for colour, depth and CameraInfo."""
        self._colors, self._depths = (node.create_publisher(Image, x, 5) for x in topics[:2])
        self._infos = node.create_publisher(CameraInfo, topics[2], 5)
        self._info = CameraInfo(width=camera.width, height=camera.height, k=camera.matrix.ravel())
        self._frame, self._bridge = frame, CvBridge()

    def heard(self) -> bool:
        return bool(self._depths.get_subscription_count())

    def publish(self, frame: Frame, stamp: float, depth_stamp: float) -> None:
        color = self._bridge.cv2_to_imgmsg(frame.rgb, "rgb8")
        depth = self._bridge.cv2_to_imgmsg(np.asarray(frame.depth, np.float32), "32FC1")
        for publisher, message, seconds in (
            (self._infos, self._info, stamp),
            (self._colors, color, stamp),
            (self._depths, depth, depth_stamp),
        ):
            message.header = Header(stamp=time_message(seconds), frame_id=self._frame)
            publisher.publish(message)


def play(node: Node, sequence: Sequence, rate: float, stopping: threading.Event) -> None:
    """Begins once someone listens, and gives the time on /clock if the node is on that clock."""
    topics = COLOR_TOPIC, DEPTH_TOPIC, INFO_TOPIC
    camera = CameraPublisher(node, sequence.camera, topics, OPTICAL_FRAME)
    sensors = SensorReplay(node, sequence.sensors, IMU_TOPIC)
    simulated = node.get_parameter("use_sim_time").value
    clock = node.create_publisher(Clock, "/clock", 1) if simulated else None
    while not camera.heard() and not stopping.wait(0.1):
        pass
    due, previous, shift = time.monotonic() + _SETTLING, None, 0.0
    with closing(read_ahead(sequence, range(len(sequence)))) as frames:
        for frame in frames:
            if isinstance(frame, InputError):
                node.get_logger().warning(f"skipped a frame: {frame}")
                continue
            if previous is None:
                previous = frame.stamp
                shift = 1.0 if frame.stamp < 1 else 0.0  # a stamp of zero means "the latest"
            # After a slow read the frames that follow keep their pace, and come in no burst.
            due = max(due + (frame.stamp - previous) / rate, time.monotonic())
            if stopping.wait(due - time.monotonic()):
                return
            previous, stamp = frame.stamp, frame.stamp + shift
            if clock:
                clock.publish(Clock(clock=time_message(stamp)))
            sensors.publish_through(frame.stamp, shift)
            camera.publish(frame, stamp, stamp + frame.depth_lag)
    stopping.wait(_SETTLING)  # a publisher that ends takes its unsent images with it
    node.get_logger().info(f"played all {len(sequence)} frames")


def main() -> int:
    parser = Parser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("--rate", type=bounded(float, 0.001, 1000), default=1.0)
    arguments = parser.parse_args(remove_ros_args()[1:])
    with ros_process() as stopping:
        node = Node("player")
        try:
            play(node, open_input(arguments.input), arguments.rate, stopping)
        except InputError as error:
            node.get_logger().fatal(str(error))
            return 1
        finally:
            node.destroy_node()
    return 0


if __name__ == "__main__":
    sys.exit(main())
