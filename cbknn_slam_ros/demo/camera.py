"""A camera that turns round the synthetic room, lap after lap."""

import itertools
import time

from rclpy.node import Node

from cbknn_slam_core.io.synthetic.rooms import demo_sequence
from cbknn_slam_core.io.synthetic.sequence import RATE
from cbknn_slam_ros.player import CameraPublisher
from cbknn_slam_ros.runtime.process import ros_process

TOPICS = "rgb/image", "depth/image", "rgb/camera_info"


def main() -> None:
    sequence = demo_sequence()
    # There and back, so that the camera never jumps.
    indices = itertools.cycle([*range(len(sequence)), *range(len(sequence) - 2, 0, -1)])
    with ros_process() as stopping:
        node = Node("demo_camera")
        camera = CameraPublisher(node, sequence.camera, TOPICS, "demo_optical_frame")
        while not stopping.is_set():
            due = time.monotonic() + 1 / RATE
            if camera.heard():
                frame = sequence.read(next(indices))
                stamp = node.get_clock().now().nanoseconds / 1e9
                camera.publish(frame, stamp, stamp)
            time.sleep(max(0, due - time.monotonic()))
        node.destroy_node()


if __name__ == "__main__":
    main()
