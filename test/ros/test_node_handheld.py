"""One node with default settings and a bare camera. Each test begins with a new map."""

import array

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import Path
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from ros_driver import PERIOD, Driver, image, steps
from ros_rig import LATCHED, measured, pose_of, stamp_of
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from cbknn_slam_core import Camera
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL
from cbknn_slam_core.io.images.image_messages import decode_color, decode_depth
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_ros.control.settings import parameter_fields
from cbknn_slam_ros.messages import matrix_of, time_message

START = pose((-1.5, 0, 0.8))
WALK = steps((0, -1.5, 0, 0.8, 0, 0), (35, -0.5, 0, 0.8, 0, 0), (55, -0.5, 0, 0.8, 30, 0))


@pytest.fixture(scope="module")
def shared_driver(new_shared_rig):
    return Driver(new_shared_rig().start())


@pytest.fixture
def driver(shared_driver):
    rig, camera = shared_driver.rig, shared_driver.camera
    assert rig.call("slam/reset").success
    shared_driver.hold(START)
    yield shared_driver
    shared_driver.camera = camera


def assert_at_start(message):
    assert se3.distance(pose_of(message)) < 0.02
    assert np.degrees(se3.angle(pose_of(message))) < 1


def assert_odometry_is_continuous(rig):
    poses = np.array([pose_of(message) for message in rig.odometry])
    moves = se3.inverse(poses[:-1]) @ poses[1:]
    assert se3.distance(moves).max() < 0.1
    assert np.degrees(se3.angle(moves)).max() < 10


def test_a_metre_forward_and_a_turn_to_the_left(driver):
    rig = driver.rig
    driver.travel(WALK)
    last = driver.hold(WALK[-1])
    T = pose_of(last)
    assert last.header.frame_id == "map"
    assert measured("m from (1, 0, 0)", np.linalg.norm(T[:3, 3] - [1, 0, 0])) < 0.03
    angles = Rotation.from_matrix(T[:3, :3]).as_euler("ZYX", degrees=True)
    assert measured("degrees from yaw 30", np.abs(angles - [30, 0, 0]).max()) < 1
    assert np.linalg.eigvalsh(last.pose.covariance.reshape(6, 6)).min() > 1e-7

    assert rig.edges() == {("map", "odom"), ("odom", "camera_link")}
    rig.until(lambda: rig.look_up("map", "camera_link", last.header.stamp) is not None)
    for message in rig.poses[-len(WALK) :]:
        by_tf = rig.look_up("map", "camera_link", message.header.stamp)
        assert by_tf == pytest.approx(pose_of(message), abs=0.03)
    assert rig.log().count("camera_link is not in TF") == 1

    twists = [message.twist.twist for message in rig.odometry[-len(WALK) - 3 :]]
    assert sum(twist.linear.x for twist in twists) * PERIOD == pytest.approx(1, abs=0.1)
    assert np.degrees(sum(t.angular.z for t in twists) * PERIOD) == pytest.approx(30, abs=3)
    assert rig.odometry[-1].child_frame_id == "camera_link"
    assert rig.odometry[-1].twist.covariance.reshape(6, 6).diagonal().min() > 0
    rig.until(lambda: rig.fresh_status(lambda: driver.send(WALK[-1])).level == DiagnosticStatus.OK)


def test_late_listeners_get_cloud_path_and_render(driver):
    rig = driver.rig
    driver.travel(WALK[:30])
    unheard_until = driver.stamp
    clouds = rig.listen("slam/gaussians", PointCloud2, LATCHED)
    paths = rig.listen("slam/path", Path, LATCHED)
    graphs = rig.listen("slam/graph", MarkerArray, LATCHED)
    views = [rig.listen(f"slam/render/{x}", Image, 5) for x in ("color", "depth", "camera")]
    rig.until(
        lambda: clouds and paths and graphs and all(views), lambda: driver.send(WALK[29]), pause=0.1
    )

    assert stamp_of(clouds[0]) >= unheard_until  # or an earlier one would have been latched
    cloud = clouds[-1]
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb", "opacity", "radius"]
    points = np.frombuffer(cloud.data, "<f4").reshape(cloud.width, 6)
    assert np.median(np.abs(driver.scene.distance(points[:, :3] + START[:3, 3]))) < 0.03
    blue, _, red, _ = points[points[:, 2] < -0.75, 3].copy().view("u1").reshape(-1, 4).T
    assert red.mean() > blue.mean() + 10  # a wooden floor
    assert matrix_of(paths[-1].poses[0].pose) == pytest.approx(np.eye(4), abs=0.03)

    assert graphs[-1].markers[0].points[0].x == pytest.approx(0, abs=0.03)

    color, depth, seen = decode_color(views[0][-1]), decode_depth(views[1][-1]), views[2][-1]
    rendered = depth > 0
    assert rendered.mean() > 0.6
    assert np.abs(color.astype(int) - decode_color(seen))[rendered].mean() < 25
    truth = cv2.resize(driver.view(WALK[29])[1], depth.shape[::-1], interpolation=cv2.INTER_NEAREST)
    assert np.median(np.abs(depth - truth)[rendered]) < 0.08


def test_a_looping_bag_resumes_in_the_same_map(driver):
    rig, first_stamp, sizes = driver.rig, driver.stamp, []
    logged = rig.log().count("time jumped back")
    for _ in range(3):
        driver.stamp = first_stamp
        rig.poses.clear()
        truth = driver.travel(WALK)
        poses = [each for each in rig.poses if round(stamp_of(each), 3) in truth]
        assert measured("s from the wrap to a pose", min(map(stamp_of, poses)) - first_stamp) < 1
        for message in poses:
            expected = truth[round(stamp_of(message), 3)][:3, 3] - START[:3, 3]
            assert pose_of(message)[:3, 3] == pytest.approx(expected, abs=0.05)
        sizes.append(int(rig.value("gaussians")))
    assert measured("Gaussians after lap 3 over lap 1", sizes[2] / sizes[0]) < 1.3
    assert rig.log().count("time jumped back") == logged + 2
    assert_odometry_is_continuous(rig)


def test_a_loop_closes_and_odometry_does_not_jump(new_rig):
    rig = new_rig().start(schedule="lockstep")  # so that the same keyframes are kept on any machine
    angles = np.radians(yaws := np.arange(0, 400, 3.5))
    turn = pose(np.c_[0.7 * np.cos(angles), 0.6 * np.sin(angles), 1.4 + 0 * yaws], yaws, 18)
    driver = Driver(rig)
    start = pose_of(driver.hold(turn[0]))
    driver.travel(turn)
    T_map_world = start @ T_LINK_OPTICAL @ se3.inverse(turn[0])
    assert pose_of(driver.hold(turn[-1])) @ T_LINK_OPTICAL == pytest.approx(
        T_map_world @ turn[-1], abs=0.03
    )
    rig.until(lambda: rig.value("loops") != "0", lambda: driver.send(turn[-1]))
    assert_odometry_is_continuous(rig)


def test_odometry_does_not_jump_when_the_camera_is_carried_off_in_the_dark(driver):
    rig = driver.rig
    driver.travel(WALK[:25])
    status = rig.says("no pose: return the camera", lambda: driver.send(WALK[24], darkness))
    assert status.level == DiagnosticStatus.ERROR
    assert se3.distance(pose_of(driver.hold(START))) < 0.03
    assert_odometry_is_continuous(rig)


def darkness(messages):
    for message in messages[:2]:
        message.data = array.array("B", bytes(len(message.data)))


def short_buffer(messages):
    messages[1].data = messages[1].data[:100]


def unknown_encoding(messages):
    messages[0].encoding = "nv99"


def zero_info(messages):
    messages[2] = CameraInfo()


def info_of_another_size(messages):
    messages[2].width, messages[2].height = 640, 480


def no_stamp(messages):
    messages[0].header.stamp = time_message(0)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (short_buffer, "short buffer"),
        (unknown_encoding, "unknown colour encoding 'nv99'"),
        (zero_info, "the CameraInfo is all zeros"),
        (info_of_another_size, "is 320x240, but its intrinsics are for 640x480"),
        (no_stamp, "an image without a stamp"),
    ],
)
def test_a_bad_message_is_named_and_survived(driver, change, text):
    rig, first = driver.rig, driver.stamp
    rig.says(text, lambda: driver.send(START, change))
    rig.until(lambda: driver.stamp > first + 10 * PERIOD, lambda: driver.send(START, change), 0.03)
    assert rig.log().count(text) <= 2  # a second one only if this took ten seconds
    assert_at_start(driver.hold(START))


@pytest.mark.parametrize(("back", "text"), [(0, "repeated stamp"), (0.2, "backward stamp")])
def test_a_stamp_that_does_not_advance_is_dropped(driver, back, text):
    latest = driver.stamp

    def send_stale():
        driver.stamp = latest - back - PERIOD
        driver.send(pose((0, 0, 1), yaw=90))

    driver.rig.says(text, send_stale)
    driver.stamp = latest
    assert_at_start(driver.hold(START))


def test_the_map_outlives_a_change_of_resolution(driver):
    driver.travel(WALK[:20])
    before = pose_of(driver.hold(WALK[19]))
    driver.camera = Camera(350.0, 350.0, 211.5, 119.5, 424, 240)
    driver.rig.says("the camera changed", lambda: driver.send(WALK[19]))
    assert pose_of(driver.hold(WALK[19])) == pytest.approx(before, abs=0.02)


def test_bgra_and_float_depth_give_the_same_pose(driver):
    def as_a_zed_sends_them(messages):
        bgra = cv2.cvtColor(decode_color(messages[0]), cv2.COLOR_RGB2BGRA)
        depth, header = decode_depth(messages[1]), messages[0].header
        messages[:2] = image(bgra, "bgra8"), image(np.where(depth > 0, depth, np.inf), "32FC1")
        messages[0].header = messages[1].header = header

    assert_at_start(driver.hold(START, as_a_zed_sends_them))


def test_qos_follows_a_restarted_publisher(driver):
    for qos in qos_profile_sensor_data, 10:
        driver.close()
        driver.publishers = Driver(driver.rig, qos=qos).publishers
        assert_at_start(driver.hold(START))
    driver.rig.until(lambda: "rgb/image: now reliable" in driver.rig.log())


def test_a_paused_node_keeps_tf_alive_and_tracks_nothing(driver):
    rig = driver.rig
    assert rig.call("slam/pause", True).success
    paused_at, sent = driver.stamp, len(rig.transforms("odom"))
    rig.until(lambda: len(rig.transforms("odom")) > sent + 10, lambda: driver.send(START), 0.05)
    assert rig.fresh_status().message.startswith("paused")
    assert max(map(stamp_of, rig.poses[-3:])) < paused_at + PERIOD / 2
    assert rig.call("slam/pause", False).success
    assert_at_start(driver.hold(START))


def test_with_nothing_level_in_view_it_says_so(driver):
    at_a_wall = pose((-1.2, -1.1, 1.5), yaw=180)
    assert driver.rig.call("slam/reset").success
    status = driver.rig.says("not levelled", lambda: driver.send(at_a_wall))
    assert status.level == DiagnosticStatus.WARN
    assert_odometry_is_continuous(driver.rig)


def test_services_give_the_path_or_the_reason(driver, tmp_path):
    rig, path = driver.rig, tmp_path / "new folder" / "a map.cbknn"

    def set_parameter(name, value):
        request = SetParameters.Request(
            parameters=[Parameter(name, value=value).to_parameter_msg()]
        )
        return rig.call("cbknn_slam/set_parameters", request, SetParameters).results[0].successful

    reply = rig.call("slam/save_map")
    assert not reply.success and "map_path is not set" in reply.message
    assert set_parameter("map_path", str(path)) and not set_parameter("sync_slop", 0.1)
    reply = rig.call("slam/load_map")
    assert not reply.success and f"no map file at {path}" in reply.message
    driver.travel(WALK[:10])
    assert rig.call("slam/save_map").message == f"saved {path}"

    assert rig.call("slam/load_map").message == f"loaded {path}"
    expected = WALK[9] @ se3.inverse(T_LINK_OPTICAL)
    assert pose_of(driver.hold(WALK[9]))[:3, 3] == pytest.approx(
        expected[:3, 3] - START[:3, 3], abs=0.03
    )
    assert_odometry_is_continuous(rig)
    assert rig.call("slam/localization_only", True).success
    assert not rig.call("slam/reset").success
    assert rig.call("slam/localization_only", False).success
    assert set_parameter("map_path", "")


def test_every_parameter_is_described(shared_driver):
    request = DescribeParameters.Request(names=list(parameter_fields()))
    reply = shared_driver.rig.call("cbknn_slam/describe_parameters", request, DescribeParameters)
    described = {each.name: each for each in reply.descriptors if each.description}
    assert described.keys() == parameter_fields().keys()
    assert described["smoothing.k0"].integer_range[0].to_value == 16
    assert described["grid.resolution"].floating_point_range[0].from_value == 0.02


def test_a_base_with_a_parent_gets_no_second_one(driver):
    rig = driver.rig

    def send_with_wheel_odometry():
        rig.move("wheel_odom", "camera_link", np.eye(4), driver.stamp)
        driver.send(START)

    assert rig.says("odometry:=external", send_with_wheel_odometry).level == DiagnosticStatus.ERROR
    rig.tf.clear()
    rig.until(lambda: len(rig.tf) > 5, send_with_wheel_odometry, pause=0.05)
    assert rig.edges() == {("wheel_odom", "camera_link")}
    rig.until(lambda: ("odom", "camera_link") in rig.edges(), lambda: driver.send(START), 0.1)


def test_stray_odometry_does_not_end_a_hand_held_cameras_own(driver):
    rig = driver.rig

    def send_with_odometry():
        rig.move("odom", "camera_link", np.eye(4), driver.stamp + PERIOD)
        driver.send(START)

    rig.until(lambda: "using the robot's odometry" in rig.log(), send_with_odometry, 0.1)
    last = driver.stamp

    def ours_again():
        return any(stamp_of(each) > last + PERIOD / 2 for each in rig.transforms("camera_link"))

    rig.until(ours_again, lambda: driver.send(START), 0.1)
