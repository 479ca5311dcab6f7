"""One node that never gets what it needs, and must say why each time."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from ros_driver import OPTICAL, TOPICS, Driver, image
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.io.images.image_messages import decode_depth
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_ros.messages import time_message

HERE = pose((-1.5, 0, 0.8))


@pytest.fixture(scope="module")
def rig(new_shared_rig):
    return new_shared_rig().start(base_frame="base_link", odometry="external", use_sim_time=True)


@pytest.fixture
def new_driver(rig):
    drivers = []

    def new(**options):
        drivers.append(Driver(rig, **options))
        return drivers[-1]

    yield new
    for driver in drivers:
        driver.close()
    assert not rig.poses
    assert not rig.transforms("odom")


def says(driver, text, change=None):
    status = driver.rig.says(text, lambda: driver.send(HERE, change))
    assert status.level == DiagnosticStatus.ERROR
    return status.message


def depth_header(stamp_shift=0.0, frame=OPTICAL):
    def change(messages):
        stamp = messages[0].header.stamp
        seconds = stamp.sec + stamp.nanosec / 1e9 + stamp_shift
        messages[1].header = Header(stamp=time_message(seconds), frame_id=frame)

    return change


def depth_image(convert, encoding):
    def change(messages):
        messages[1] = image(convert(decode_depth(messages[1])), encoding)
        messages[1].header = messages[0].header

    return change


def test_no_publisher(rig, new_driver):
    status = rig.says(f"nothing publishes {rig.namespace}/rgb/image: start the camera")
    assert status.level == DiagnosticStatus.ERROR


def test_no_publisher_but_a_similar_topic(rig, new_driver):
    driver = new_driver(topics=("cam/color/image_raw", "cam/aligned_depth_to_color/image_raw"))
    new_driver(topics=("cam/infra1/image_rect_raw", "cam/depth/image_rect_raw"))
    says(driver, f"set rgb_topic:={rig.namespace}/cam/color/image_raw")
    says(driver, f"set depth_topic:={rig.namespace}/cam/aligned_depth_to_color/image_raw")


def test_depth_is_found_by_its_encoding_under_any_name(rig, new_driver):
    driver = new_driver(topics=("oak/left/image_raw", "oak/stereo/image_raw"))
    says(driver, f"set depth_topic:={rig.namespace}/oak/stereo/image_raw")
    says(driver, f"set rgb_topic:={rig.namespace}/oak/left/image_raw")


def test_only_a_compressed_topic(rig, new_driver):
    new_driver(topics=("rgb/image/compressed",), kinds=(CompressedImage, Image))
    rig.says(f"set rgb_topic:={rig.namespace}/rgb/image/compressed and rgb_compressed:=true")


def test_a_compressed_topic_taken_for_a_raw_one(rig, new_driver):
    new_driver(kinds=(Image, CompressedImage))
    rig.says("CompressedImage, not sensor_msgs/msg/Image: set depth_compressed:=true")


def test_a_publisher_that_sends_nothing(rig, new_driver):
    new_driver()
    rig.says("rgb/image has a publisher, rig, but no message arrives")


def test_no_camera_info(rig, new_driver):
    if rig.value("frames refused") != "0":  # the node keeps the last one that it heard
        rig.stop()
        rig.start(base_frame="base_link", odometry="external", use_sim_time=True)
    message = says(new_driver(topics=TOPICS[:2]), "rgb/camera_info: start the camera")
    assert "no CameraInfo" in message


def test_a_gap_between_stamps(new_driver):
    driver = new_driver()
    driver.beside = lambda *_: setattr(driver, "stamp", driver.stamp + 0.2)
    assert "sync_slop" in says(driver, "are 45 ms apart", depth_header(0.045))


def test_a_lag_longer_than_the_queue_is_measured(new_driver):
    says(new_driver(), "stamps are 1000 ms apart", depth_header(-1))


def test_colour_and_depth_on_different_clocks(new_driver):
    says(new_driver(), "clocks disagree: colour and depth are stamped", depth_header(500))


def test_depth_in_another_frame(rig, new_driver):
    rig.mount("camera_link", OPTICAL, T_LINK_OPTICAL)
    rig.mount("camera_link", "depth_optical", se3.exp(np.r_[0, 0.015, 0, 0, 0, 0]) @ T_LINK_OPTICAL)
    text = "depth is not aligned: it is in 'depth_optical'"
    assert "align_depth.enable:=true" in says(new_driver(), text, depth_header(0, "depth_optical"))


def test_depth_of_another_shape(new_driver):
    halved = depth_image(lambda metres: metres[::3, ::2], "32FC1")
    text = "depth is not aligned: it is 160x80 and colour is 320x240"
    assert OPTICAL in says(new_driver(), text, halved)


def test_millimetres_sent_as_metres(new_driver):
    unscaled = depth_image(lambda metres: metres * 1000, "32FC1")
    assert "set depth_scale" in says(new_driver(), "implausible depth: its median is", unscaled)


def test_a_covered_camera(new_driver):
    says(new_driver(), "the depth image is empty", depth_image(np.zeros_like, "32FC1"))


def test_no_mount(new_driver):
    text = "no transform from base_link to the images' frame 'loose_optical'"
    assert "static_transform_publisher" in says(new_driver(frame="loose_optical"), text)


def test_no_odometry(rig, new_driver):
    rig.mount("base_link", "mounted_optical", T_LINK_OPTICAL)
    message = says(new_driver(frame="mounted_optical"), "no transform from odom to base_link")
    assert "odometry:=visual" in message


def test_odometry_on_another_clock(rig, new_driver):
    rig.mount("base_link", "mounted_optical", T_LINK_OPTICAL)
    driver = new_driver(frame="mounted_optical")
    driver.beside = lambda stamp, _: rig.move("odom", "base_link", np.eye(4), stamp + 37)
    assert "clocks disagree" in says(driver, "odom→base_link is stamped 37.")


def test_simulated_time_without_a_clock(rig):
    rig.says("use_sim_time is on, but nothing publishes /clock")


def test_images_on_another_clock_than_the_simulation(rig, new_driver):
    driver, clock = new_driver(frame="loose_optical"), rig.node.create_publisher(Clock, "/clock", 1)
    driver.beside = lambda *_: clock.publish(Clock(clock=time_message(12)))
    assert "set use_sim_time alike" in says(driver, "s from /clock")
