"""One node on a robot with wheels, a panning head and an IMU. Each test begins with a new map."""

import time

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from rclpy.qos import qos_profile_sensor_data
from ros_driver import OPTICAL, PERIOD, Driver
from ros_rig import pose_of, stamp_of
from sensor_msgs.msg import Imu
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from cbknn_slam_core.config import DepthConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.robot import base_poses
from cbknn_slam_ros.control.initial_pose import InitialPose
from cbknn_slam_ros.inputs.decoder import depth_fault
from cbknn_slam_ros.inputs.robot import Mount
from cbknn_slam_ros.messages import imu_message, matrix_of, pose_message

HEAD = pose((0.1, 0, 1.0), pitch=15)


def place(x, y=0.0, degrees=0.0):
    return base_poses(np.array([x, y, np.radians(degrees)]))


START, T_ODOM_WORLD = place(-1.5), place(4, -7, 60)
HOME = START @ HEAD


@pytest.fixture(scope="module")
def shared_driver(new_shared_rig):
    rig = new_shared_rig()
    files = {"map_path": rig.folder / "map.cbknn"}
    return Driver(rig.start(base_frame="base_link", odometry="external", **files))


@pytest.fixture
def driver(shared_driver):
    rig = shared_driver.rig

    def beside(stamp, T_world_camera):
        rig.move("odom", "base_link", T_ODOM_WORLD @ T_world_camera @ se3.inverse(HEAD), stamp)
        rig.move("base_link", OPTICAL, HEAD, stamp)

    shared_driver.beside = beside
    assert rig.call("slam/reset").success
    shared_driver.hold(HOME)
    rig.until(lambda: rig.value("keyframes") != "0", lambda: shared_driver.send(HOME))
    return shared_driver


def initial_pose(T_map_base, variances=(0.04, 0.04, 0, 0, 0, 0.01)):
    message = PoseWithCovarianceStamped(header=Header(frame_id="map"))
    message.pose.pose, message.pose.covariance = (
        pose_message(T_map_base),
        np.diag(variances).ravel(),
    )
    return message


def assert_no_correction(rig):
    """Two reports of diagnostics span a dozen periods of map→odom."""
    rig.fresh_status()
    rig.tf.clear()
    rig.fresh_status()
    assert not rig.transforms("odom")


@pytest.mark.parametrize("service", ["slam/reset", "slam/load_map"])
def test_the_old_maps_correction_ends_with_it(driver, service):
    rig = driver.rig
    driver.travel([HOME] * 3)
    assert rig.call("slam/save_map").success and rig.transforms("odom")
    assert rig.call(service).success
    assert_no_correction(rig)
    assert pose_of(driver.hold(HOME)) == pytest.approx(np.eye(4), abs=0.02)
    assert rig.until(lambda: rig.transforms("odom"))


def test_initialpose_gives_a_correction_without_an_image(driver):
    rig = driver.rig
    driver.travel([HOME] * 3)
    assert rig.call("slam/save_map").success and rig.call("slam/load_map").success
    assert_no_correction(rig)
    publisher = rig.node.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)
    rig.until(publisher.get_subscription_count)
    publisher.publish(initial_pose(place(0.15, 0.1, 6)))
    T_map_odom = matrix_of(rig.until(lambda: rig.transforms("odom"))[-1].transform)
    assert T_map_odom @ T_ODOM_WORLD @ START == pytest.approx(place(0.15, 0.1, 6), abs=1e-6)
    rig.until(lambda: se3.distance(pose_of(driver.hold(HOME))) < 0.03)


def test_initialpose_is_carried_by_the_wheels_with_its_covariance():
    given = InitialPose.of(initial_pose(place(1, 2, 90), (0.04, 0.01, 0, 0, 0, 0.0025)), "map")
    mount = Mount(pose((0, 0, 1)), False, True, OPTICAL, np.eye(4))
    carried = InitialPose(given.T_map_base, given.covariance, place(5))
    T, covariance = carried.for_camera(mount, place(7))
    assert pytest.approx(pose((1, 4, 1), yaw=90)) == T
    # The camera's x lies along the map's, and 2 m ahead the doubt in heading adds to it.
    assert covariance.diagonal()[[0, 2, 4]] == pytest.approx([0.05, 0.01, 0.0025], abs=0.002)
    unset = InitialPose.of(initial_pose(place(1), np.zeros(6)), "map").for_camera(mount, None)[1]
    assert unset[0, 0] == pytest.approx(0.25, abs=0.002)


def test_the_pose_goes_on_through_darkness(driver):
    rig = driver.rig
    route = [START @ place(0.01 * step) @ HEAD for step in range(1, 51)]
    driver.travel(route[:10])
    driver.view = lambda _: (np.zeros((240, 320, 3), np.uint8), np.zeros((240, 320)))
    dark = driver.travel(route[10:40])
    del driver.view
    rig.until(lambda: stamp_of(rig.poses[-1]) > driver.stamp - PERIOD / 2)
    assert dark.keys() <= {round(stamp_of(message), 3) for message in rig.poses}
    assert pose_of(rig.poses[-1]) == pytest.approx(place(0.4), abs=0.02)
    assert rig.odometry[-1].twist.twist.linear.x == pytest.approx(0.3, abs=0.03)
    assert rig.odometry[-1].twist.covariance[0] < 0.2**2
    driver.travel(route[40:])
    assert pose_of(rig.poses[-1]) == pytest.approx(place(0.5), abs=0.02)


def test_a_sensors_fault_is_on_record_and_logged_once(driver):
    rig, wheels = driver.rig, driver.beside
    imu = rig.node.create_publisher(Imu, "imu", qos_profile_sensor_data)

    def in_units_of_g(stamp, T):
        wheels(stamp, T)
        imu.publish(imu_message([stamp, 0, 0, 0, *T[2, :3]], OPTICAL))

    driver.beside = in_units_of_g
    fault = rig.until(lambda: rig.value("sensor faults"), lambda: driver.travel([HOME] * 15))
    assert fault.startswith("the accelerometer reads 1:")
    assert {"camera", "odometry"} <= set(rig.value("sensors").split(", "))
    assert rig.log().count(fault) == 1
    rig.withdraw(imu)


def test_a_panning_head_is_not_a_turning_base(driver):
    """The joint comes at 10 Hz, so most images arrive before the value that covers them."""
    rig, zero = driver.rig, driver.stamp

    def head(time):
        return pose((0.1, 0, 1.0), yaw=40 * np.sin(1.5 * time) ** 3, pitch=15)

    driver.beside = lambda *_: None
    rig.odometry.clear()
    for step in range(1, 43):
        base, joint_due = place(0.3 * step * PERIOD), (step + 2) // 3 * 3 * PERIOD
        rig.move("odom", "base_link", T_ODOM_WORLD @ START @ base, zero + step * PERIOD)
        if step < 7:  # until then the node has not seen it move
            rig.move("base_link", OPTICAL, head(joint_due), zero + joint_due)
        driver.send(START @ base @ head(step * PERIOD))
        if step >= 7 and step % 3 == 1:
            time.sleep(0.03)
            rig.move("base_link", OPTICAL, head(joint_due), zero + joint_due)
        rig.until(driver.answered)
        rig.until(lambda: stamp_of(rig.poses[-1]) > driver.stamp - PERIOD / 2)
        assert np.degrees(se3.angle(pose_of(rig.poses[-1]))) < 1
    twists = [message.twist.twist for message in rig.odometry[3:]]
    assert np.degrees(max(abs(twist.angular.z) for twist in twists)) < 10
    assert np.mean([twist.linear.x for twist in twists]) == pytest.approx(0.3, abs=0.03)


def test_odometry_with_the_images_own_stamps_is_no_fault(driver):
    rig = driver.rig
    publisher = rig.node.create_publisher(TFMessage, "/tf", 100)
    rig.until(lambda: publisher.get_subscription_count() > 2)

    def with_nanoseconds(messages):
        stamp = messages[0].header.stamp
        stamp.nanosec = stamp.nanosec // 1000 * 1000 + int(driver.stamp * 7919) % 1000
        odometry = TransformStamped(
            header=Header(stamp=stamp, frame_id="odom"), child_frame_id="base_link"
        )
        publisher.publish(TFMessage(transforms=[odometry]))

    driver.stamp, driver.beside = (
        1.7e9,
        lambda stamp, _: rig.move("base_link", OPTICAL, HEAD, stamp),
    )
    assert rig.call("slam/reset").success
    driver.hold(HOME, with_nanoseconds)
    refused = rig.value("frames refused")
    for _ in range(12):  # a new map refuses any frame that odometry does not cover
        assert rig.call("slam/reset").success
        driver.send(HOME, with_nanoseconds)
        rig.until(driver.answered)
    assert rig.value("frames refused") == refused


def test_a_large_room_is_no_fault():
    limits, depth = DepthConfig(), np.tile(np.linspace(1, 15, 240)[:, None], 320)
    assert depth_fault(depth, limits) is None
    assert depth_fault(depth + limits.max, limits).startswith("nothing in view is within")
    assert depth_fault(depth * 1000, limits).startswith("implausible depth")


def test_a_hand_held_oak_is_levelled_whatever_its_frames_are_called(new_rig):
    rig, link = new_rig(), "oak-d-base-frame"
    rig.mount(link, OPTICAL, pose((0, 0, 0)))
    driver, held = Driver(rig.start(base_frame=link)), pose((-1.5, 0, 1.3), pitch=25)
    expected = pose((0, 0, 0), pitch=25) @ se3.inverse(pose((0, 0, 0)))
    assert pose_of(driver.hold(held)) == pytest.approx(expected, abs=0.02)

    rig.until(driver.answered)  # or a frame still on its way would found the next map
    assert rig.call("slam/reset").success
    upside_down = pose((-1.5, -0.8, 1.5), yaw=10) @ se3.exp(np.r_[0, 0, 0, 0, 0, np.pi])
    rig.says("not levelled", lambda: driver.send(upside_down))

    # The same with its IMU, at 400 Hz.
    rig.mount(OPTICAL, "oak_imu_frame", np.eye(4))
    imu = rig.node.create_publisher(Imu, "imu", qos_profile_sensor_data)

    def feel(stamp, T):
        for earlier in np.arange(13)[::-1] / 400:
            imu.publish(
                imu_message([stamp - earlier, 0, 0, 0, *(9.81 * T[2, :3])], "oak_imu_frame")
            )

    rig.until(driver.answered)
    driver.beside = feel
    rig.until(imu.get_subscription_count)
    assert rig.call("slam/reset").success
    T_map_camera = pose_of(driver.hold(upside_down)) @ pose((0, 0, 0))
    assert T_map_camera[2, :3] == pytest.approx(upside_down[2, :3], abs=0.01)
