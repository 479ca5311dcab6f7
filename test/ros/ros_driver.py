"""A camera driver for tests, which shows the node a synthetic scene at the node's own pace."""

import array
import time
from functools import cache

import numpy as np
from ros_rig import stamp_of
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.path import through
from cbknn_slam_core.io.synthetic.sequence import CAMERA, with_noise
from cbknn_slam_ros.messages import time_message

PERIOD = 1 / 30
OPTICAL = "camera_color_optical_frame"
TOPICS = ("rgb/image", "depth/image", "rgb/camera_info")
room = cache(rooms.demo_room)


def steps(*waypoints):
    """Camera poses, one a frame, through rows of (frame, x, y, z, yaw, pitch)."""
    return through(waypoints)(np.arange(waypoints[-1][0] + 1))


def image(pixels, encoding):
    data = array.array("B", pixels.tobytes())
    height, width = pixels.shape[:2]
    return Image(height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def millimetres(depth):
    return np.rint(depth * 1000).astype("<u2")


def camera_info(camera):
    return CameraInfo(width=camera.width, height=camera.height, k=camera.matrix.ravel())


class Driver:
    def __init__(self, rig, topics=TOPICS, kinds=(Image, Image), qos=10, frame=OPTICAL):
        self.rig, self.frame, self.camera, self.scene = rig, frame, CAMERA, room()
        self.stamp = 1000.0
        self.beside = lambda stamp, T_world_camera: None
        """Publishes what goes with each frame, such as odometry."""
        self._rng = np.random.default_rng(0)
        self.publishers = [
            rig.node.create_publisher(kind, topic, qos)
            for topic, kind in zip(topics, (*kinds, CameraInfo), strict=False)
        ]

    def close(self):
        while self.publishers:
            self.rig.withdraw(self.publishers.pop())

    def encode(self, rgb, depth):
        return [image(rgb, "rgb8"), image(millimetres(depth), "16UC1"), camera_info(self.camera)]

    def view(self, T_world_camera):
        return with_noise(self.scene.view(self.camera, T_world_camera), self._rng)[:2]

    def send(self, T_world_camera, change=None):
        """One frame. `change` may alter its list of colour, depth and info messages."""
        self.stamp += PERIOD
        messages = self.encode(*self.view(T_world_camera))
        for message in messages:
            message.header = Header(stamp=time_message(self.stamp), frame_id=self.frame)
        if change:
            change(messages)
        self.beside(self.stamp, T_world_camera)
        for publisher, message in reversed(list(zip(self.publishers, messages, strict=False))):
            publisher.publish(message)

    def hold(self, T_world_camera, change=None):
        """Stand still until a frame from here has a pose, and give that message."""
        heard, start = len(self.rig.poses), self.stamp

        def answer():
            since = self.rig.poses[heard:]
            return [pose for pose in since if start < stamp_of(pose) - PERIOD / 2 < self.stamp]

        return self.rig.until(answer, lambda: self.send(T_world_camera, change), pause=0.08)[-1]

    def travel(self, poses, patience=2.0):
        """Send each frame when the last has been answered. Gives the truth by stamp."""
        truth = {}
        for T in poses:
            self.send(T)
            truth[round(self.stamp, 3)] = T
            wait_for_answer(self.rig, self.stamp, patience)
        return truth

    def answered(self):
        return answered(self.rig, self.stamp)


def answered(rig, stamp):
    return rig.odometry and abs(stamp_of(rig.odometry[-1]) - stamp) < PERIOD / 2


def wait_for_answer(rig, stamp, patience=2.0):
    deadline = time.monotonic() + patience
    while not answered(rig, stamp) and time.monotonic() < deadline:
        time.sleep(0.002)
