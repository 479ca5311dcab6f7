"""A camera that turns round the synthetic room, lap after lap."""

import itertools
import time

from cv_bridge import CvBridge
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from cbknn_slam_core.io.synthetic.rooms import demo_sequence
from cbknn_slam_core.io.synthetic.sequence import RATE
from cbknn_slam_ros.runtime.process import ros_process


def main() -> None:
    sequence, bridge = demo_sequence(), CvBridge()
    camera = sequence.camera
    info = CameraInfo(width=camera.width, height=camera.height, k=camera.matrix.ravel())
    # There and back, so that the camera never jumps.
    indices = itertools.cycle([*range(len(sequence)), *range(len(sequence) - 2, 0, -1)])
    with ros_process() as stopping:
        node = Node("demo_camera")
        colors, depths = (node.create_publisher(Image, f"{x}/image", 5) for x in ("rgb", "depth"))
        infos = node.create_publisher(CameraInfo, "rgb/camera_info", 5)
        while not stopping.is_set():
            due = time.monotonic() + 1 / RATE
            if depths.get_subscription_count():
                frame = sequence.read(next(indices))
                color = bridge.cv2_to_imgmsg(frame.rgb, "rgb8")
                depth = bridge.cv2_to_imgmsg(frame.depth, "32FC1")
                header = Header(
                    stamp=node.get_clock().now().to_msg(), frame_id="demo_optical_frame"
                )
                for publisher, message in (infos, info), (colors, color), (depths, depth):
                    message.header = header
                    publisher.publish(message)
            time.sleep(max(0, due - time.monotonic()))
        node.destroy_node()


if __name__ == "__main__":
    main()
