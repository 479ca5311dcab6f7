"""The node with cameras that differ from a RealSense at 30 Hz."""

from dataclasses import replace

import cv2
import numpy as np
from ros_driver import CAMERA, OPTICAL, Driver, camera_info, image, steps
from ros_rig import pose_of
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.camera_input import CameraInput, Pair
from cbknn_slam_ros.inputs.decoder import Decoder
from cbknn_slam_ros.messages import time_message
from cbknn_slam_ros.runtime.clock import ImageClock
from cbknn_slam_ros.runtime.problems import Problems

DEPTH = np.random.default_rng(0).uniform(1, 2, (240, 320)).astype("f4")


def camera_input(node):
    for name in "rgb_topic", "depth_topic", "camera_info_topic":
        node.declare_parameter(name, getattr(NodeSettings(), name))
    pairs = []
    return CameraInput(node, NodeSettings(), ImageClock(node), Problems(node), pairs.append), pairs


def stamped(message, stamp):
    message.header = Header(stamp=time_message(stamp), frame_id=OPTICAL)
    return message


def paired_gaps(rig, stamps):
    """Colour and depth as they arrive, each at its pair of stamps; None for a lost image."""
    camera, pairs = camera_input(rig.node)
    camera.info.latest = camera_info(CAMERA)
    for both in stamps:
        for stream, stamp in enumerate(both):
            if stamp:
                camera._add(stream, stamped(image(DEPTH[:1, :1], "32FC1"), stamp))
    return [(p.depth.header.stamp.nanosec - p.color.header.stamp.nanosec) / 1e6 for p in pairs]


def test_at_60_hz_a_lost_image_does_not_shift_the_pairs(new_rig):
    stamps = [(None if n == 4 else 5 + n / 60, 5 + n / 60) for n in range(12)]
    assert paired_gaps(new_rig(), stamps) == [0] * 11


def test_at_30_hz_unsynchronised_streams_still_pair(new_rig):
    gaps = paired_gaps(new_rig(), [(5 + n / 30, 5.016 + n / 30) for n in range(12)])
    assert len(gaps) >= 11 and np.abs(gaps).max() < 18


def test_depth_that_is_undistorted_already_is_left_so(new_rig):
    rig = new_rig()
    camera, pairs = camera_input(rig.node)
    driver, own = Driver(rig), rig.node.create_publisher(CameraInfo, "depth/camera_info", 5)
    driver.beside = lambda *_: own.publish(camera_info(CAMERA))

    def change(messages):
        messages[1] = stamped(image(DEPTH, "32FC1"), driver.stamp)
        messages[2].d, messages[2].distortion_model = [0.2, 0.0, 0.0, 0.0, 0.0], "plumb_bob"

    def send():
        driver.send(pose((0, 0, 1)), change)
        camera.color.receive()
        camera.depth.receive()

    rig.until(lambda: pairs and pairs[-1].depth_info, send)
    decoder = Decoder(NodeSettings(), SameFrame())
    np.testing.assert_array_equal(decoder.decode(pairs[-1])[0].depth, DEPTH)
    assert not np.array_equal(decoder.decode(replace(pairs[-1], depth_info=None))[0].depth, DEPTH)


class SameFrame:
    def latest(self, *_):
        return np.eye(4), 0


def test_dotted_infrared_with_depth_at_half_its_size():
    specks = np.random.default_rng(0).random((240, 320)) < 0.02
    infrared = image(np.where(specks, 1000, 300).astype("<u2"), "mono16")
    pair = Pair(infrared, image(DEPTH[::2, ::2], "32FC1"), camera_info(CAMERA), 0)
    frame, _ = Decoder(NodeSettings(), SameFrame()).decode(pair)
    assert np.ptp(frame.rgb) == 0 and 70 < frame.rgb[0, 0, 0] < 90
    np.testing.assert_array_equal(frame.depth[::2, ::2], DEPTH[::2, ::2])


class UnalignedDriver(Driver):
    def encode(self, rgb, depth):
        M = cv2.getRotationMatrix2D((159.5, 119.5), 0, 1.12)
        return super().encode(rgb, cv2.warpAffine(depth, M, (320, 240), flags=cv2.INTER_NEAREST))


def test_depth_that_only_claims_to_be_aligned_is_named(new_rig):
    rig = new_rig().start()
    driver, turn = (
        UnalignedDriver(rig),
        steps((0, -0.5, 0, 1.0, 0, 20), (40, -0.5, 0, 1.0, 160, 20)),
    )
    start = pose_of(driver.hold(turn[0]))
    driver.travel(turn, patience=0.5)
    rig.says("depth is not aligned to colour: its outlines", lambda: driver.send(turn[-1]))
    assert not np.allclose(pose_of(rig.poses[-1]), start, atol=0.1)
